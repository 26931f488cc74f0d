import type { Logger } from 'pino';
import { messageOf } from '../core/errors.ts';
import type { Notify } from '../jobs/schedule/notify.ts';
import type { Presence } from '../jobs/schedule/presence.ts';
import { agendaOf, type Agendas, replicasIn } from './agenda.ts';
import type { Board } from './board.ts';
import type { Departed, Dispatcher } from './dispatcher.ts';
import type { Entry } from './entry.ts';
import type { Fits } from './fits.ts';
import type { Launcher } from './launcher.ts';
import type { Notifier } from './notifier.ts';
import type { Member, Roster } from './roster.ts';
import type { BrokenModule } from './service.ts';
import { adopt, guarded, keepSchedule, noteBroken, type Remark } from './wanted.ts';

const ROUND_EVERY = 1000;

/** How soon a job that can't be built is tried again: a file that holds a secret may have been mounted since. */
const EXAMINE_EVERY = 30_000;

export interface RoundSettings {
  presence: Presence;
  roster: Roster;
  fits: Fits;
  /** What the roster is to say of this replica. */
  describe(): Omit<Member, 'joinedAt'>;
  board: Board;
  launcher: Launcher;
  dispatcher: Dispatcher;
  notifier: Notifier;
  entries: ReadonlyMap<string, Entry>;
  brokenModules: readonly BrokenModule[];
  notify: Notify | undefined;
  log: Logger;
  now(): number;
}

/** A round is one edit of the board: what has fallen due is added, and what may start is claimed. */
export class Rounds {
  /** Why the last round failed, if it did. */
  trouble: string | undefined;
  readonly #settings: RoundSettings;
  /** The jobs whose definitions the board has, each with the error that it had then. */
  readonly #adopted = new Map<Entry, string | undefined>();
  #examinedAt = performance.now();

  constructor(settings: RoundSettings) {
    this.#settings = settings;
  }

  /** Returns how long to wait for the next. */
  async run(): Promise<number> {
    const { log } = this.#settings;
    try {
      await this.#run();
      if (this.trouble) log.info('the store is back');
      this.trouble = undefined;
    } catch (error) {
      if (!this.trouble) log.warn(`nothing starts until the store is back: ${messageOf(error)}`);
      this.trouble = messageOf(error);
    }
    // A schedule's times are whole seconds.
    return ROUND_EVERY - (this.#settings.now() % ROUND_EVERY) + 1;
  }

  async #run(): Promise<void> {
    const { presence, roster, fits, board, dispatcher, notifier, entries, log } = this.#settings;
    await this.#examineBroken();
    await presence.announce();
    await roster.signIn(this.#settings.describe());
    if (this.#adopted.size === 0) await board.change(() => {});
    const departed = await this.#findDeparted();
    await fits.prepare(board.current, departed.gone, roster);
    const changed = [...entries.values()].filter(
      (entry) => !this.#adopted.has(entry) || this.#adopted.get(entry) !== entry.error?.message,
    );
    const errors = changed.map(({ error }) => error?.message);
    const remarks = await board.change((agendas) => {
      const now = this.#settings.now();
      if (this.#adopted.size === 0) this.#noteModules(agendas, now);
      for (const entry of changed) guarded(entry, () => adopt(agendaOf(agendas, entry.job.name), entry, now));
      const found = [...entries].flatMap(
        ([name, entry]): Remark[] => guarded(entry, () => keepSchedule(agendaOf(agendas, name), entry, now)) ?? [],
      );
      dispatcher.plan(agendas, departed);
      notifier.plan(agendas, departed.gone, now);
      return found;
    });
    for (const [index, entry] of changed.entries()) {
      if (this.#adopted.has(entry)) explain(entry, log, this.#settings.now());
      this.#adopted.set(entry, errors[index]);
    }
    for (const { level, job, text, scheduledAt } of remarks)
      log[level]({ job, ...(scheduledAt !== undefined && { scheduledAt: new Date(scheduledAt) }) }, text);
  }

  async #findDeparted(): Promise<Departed> {
    const { roster, board, launcher, entries } = this.#settings;
    const agendas = board.current;
    const gone = await roster.goneAmong(replicasIn(agendas));
    const stopped = new Set<string>();
    for (const [name, entry] of gone.size > 0 ? entries : [])
      for (const run of agendaOf(agendas, name).runs)
        if (run.claim && gone.has(run.claim.replica) && (await launcher.wasStopped(entry, run)))
          stopped.add(run.claim.id);
    return { gone, stopped };
  }

  async #examineBroken(): Promise<void> {
    if (performance.now() - this.#examinedAt < EXAMINE_EVERY) return;
    this.#examinedAt = performance.now();
    for (const entry of this.#settings.entries.values()) if (entry.error) await entry.examine(this.#settings.now());
  }

  /** A module that gives no job has no name but its path. */
  #noteModules(agendas: Agendas, now: number): void {
    const { entries, brokenModules, notify } = this.#settings;
    for (const { job } of entries.values()) if (job.module) agendas.delete(job.module);
    for (const { module, error } of notify ? brokenModules : [])
      noteBroken(agendaOf(agendas, module), module, notify, error, now);
  }
}

/** Logs what the service will do with a job. */
export function explain({ job, error, kind, needs, schedule }: Entry, log: Logger, now: number): void {
  const fields = { job: job.name };
  if (error) return log.error(fields, `it can't run: ${error.message}`);
  if (kind === 'manual')
    return log.info(fields, `it runs when it is launched${needs.length > 0 ? `, with ${needs.join(', ')}` : ''}`);
  const next = schedule?.times?.(now);
  const when = schedule?.description ? ` ${schedule.description}` : '';
  log.info(
    { ...fields, ...(next && { next: new Date(next) }) },
    kind === 'polling' ? `it polls${when}` : `it is scheduled:${when}`,
  );
}
