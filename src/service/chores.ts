// What a replica looks after now and then, beside its rounds.
import type { Logger } from 'pino';
import { kindOf, messageOf } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import type { Store } from '../core/store.ts';
import { letterTotals } from '../jobs/dead-letters/kinds.ts';
import type { Execution } from '../jobs/execution.ts';
import { type ExecutionStatus, interruptedExecutions, requireRecord } from '../jobs/history/executions.ts';
import { resumption } from '../jobs/history/resume.ts';
import { unfinishedInstance } from '../jobs/history/unfinished.ts';
import { agendaOf, type Agendas, type Run } from './agenda.ts';
import type { Board } from './board.ts';
import { addRuns } from './due.ts';
import type { Entry } from './entry.ts';
import type { Launcher } from './launcher.ts';
import { postNotice } from './notices.ts';
import type { ServedExecution } from './service.ts';

/** A flow that waits out an outage waits for nothing while it tries again. */
const LOOKS_TO_RECOVER = 6;

export interface ChoreSettings {
  store: Store;
  board: Board;
  launcher: Launcher;
  entries: ReadonlyMap<string, Entry>;
  log: Logger;
  now(): number;
}

export class Chores {
  readonly #settings: ChoreSettings;
  /** The interrupted executions that have been dealt with. One whose resume is refused stays interrupted. */
  #seen = new Set<string>();
  readonly #stalls = new WeakMap<Execution, { since: number; looksWithout: number; isReported: boolean }>();

  constructor(settings: ChoreSettings) {
    this.#settings = settings;
  }

  /** Takes up the executions of served jobs that no replica had started, such as that of a `millrace run` which was killed. */
  async resumeInterrupted(): Promise<void> {
    const { store, board, entries, log } = this.#settings;
    // A run may end and leave the board while its last execution still looks interrupted here.
    const before = await board.change((agendas) => agendas);
    const interrupted = await interruptedExecutions(store);
    for (const record of interrupted.toReversed()) {
      const entry = entries.get(record.job);
      if (!entry || entry.error || record.stopRequested || this.#seen.has(record.id)) continue;
      try {
        await this.#resume(entry, record, before);
      } catch (error) {
        if (kindOf(error) === 'outage') throw error;
        if (kindOf(error) !== 'elsewhere')
          log.warn({ job: record.job, execution: record.id }, `it is left interrupted: ${messageOf(error)}`);
      }
    }
    this.#seen = new Set(interrupted.filter(({ job }) => !entries.get(job)?.error).map(({ id }) => id));
  }

  /** Moves each job's mark past its new dead letters, in the write that reports them. */
  async reportDeadLetters(): Promise<void> {
    const { store, board, entries } = this.#settings;
    for (const [job, { notify }] of entries) {
      if (!notify?.on.includes('dead-letters')) continue;
      const { made, left } = await letterTotals(store.state, job);
      if (made <= (board.current.get(job)?.lettersMade ?? 0)) continue;
      await board.change((agendas) => {
        const agenda = agendaOf(agendas, job);
        const { lettersMade = 0 } = agenda;
        agenda.lettersMade = Math.max(made, lettersMade);
        // Those that have been dealt with already need no notice.
        const count = Math.min(made - lettersMade, left);
        if (count > 0) postNotice(agenda, notify, { event: 'dead-letters', job, count }, this.#settings.now());
      });
    }
  }

  /** A polling flow never fails on an outage, or when it is paused as unhealthy. It is reported when a batch job would fail. */
  async reportStalls(running: readonly ServedExecution[]): Promise<void> {
    const { board, entries } = this.#settings;
    const now = this.#settings.now();
    for (const { job, execution } of running) {
      const { notify, job: definition } = entries.get(job)!;
      const reason = notify?.on.includes('failure') ? execution.progress().waitingFor : undefined;
      const stall = this.#stalls.get(execution) ?? { since: now, looksWithout: 0, isReported: false };
      stall.looksWithout = reason === undefined ? stall.looksWithout + 1 : 0;
      if (reason !== undefined) this.#stalls.set(execution, stall);
      else if (stall.looksWithout >= LOOKS_TO_RECOVER) this.#stalls.delete(execution);
      if (reason === undefined || stall.isReported || now - stall.since < definition.outageLimit) continue;
      const happening = { job, execution: await execution.started, error: reportOf(reason) };
      await board.change((agendas) =>
        postNotice(agendaOf(agendas, job), notify, { event: 'failure', ...happening }, now),
      );
      stall.isReported = true;
    }
  }

  async #resume(entry: Entry, record: ExecutionStatus, before: Agendas): Promise<void> {
    const { store, board, launcher } = this.#settings;
    const { runs = [] } = before.get(record.job) ?? {};
    if (runs.some((run) => isRunOf(run, record))) return;
    const { options } = await resumption(store, record.id, { job: entry.job });
    // A job that ran as another's step is resumed by that one.
    if ((await unfinishedInstance(store, await requireRecord(store, record.id))).startedBy !== undefined) return;
    const run = await launcher.prepare(entry, 'resume', options);
    // The job's own runs go on from the cursor of its polling instance.
    const isCovered =
      run.cause === 'polling' || run.id === entry.pollingSubject || runs.some(({ id }) => id === run.id);
    if (isCovered) return;
    if (record.folder !== undefined && record.folder !== process.cwd())
      throw new Error(
        `it ran in ${record.folder}, where relative paths mean other files. Run millrace resume ${record.id}`,
      );
    await board.change((agendas) => addRuns(agendaOf(agendas, record.job), [run]));
  }
}

/** Whether the execution may be the run's, as far as that shows without building it. */
function isRunOf({ scheduledAt, request }: Run, record: ExecutionStatus): boolean {
  return record.scheduledAt
    ? scheduledAt === record.scheduledAt.getTime()
    : Boolean(record.withheld && request?.keeper);
}
