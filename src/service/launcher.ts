import type { Logger } from 'pino';
import { clockOfStore } from '../core/clock.ts';
import { decode, encode } from '../core/codec.ts';
import type { Duration } from '../core/duration.ts';
import { RefusedError, RunningElsewhereError } from '../core/errors.ts';
import type { Store } from '../core/store.ts';
import type { Execution } from '../jobs/execution.ts';
import { getExecution } from '../jobs/history/executions.ts';
import { storedParams } from '../jobs/history/stored-params.ts';
import { latestInstance } from '../jobs/instance.ts';
import { type GivenParams, withScheduled } from '../jobs/params.ts';
import type { Placement } from '../jobs/plan/placement.ts';
import { startJob } from '../jobs/run-job.ts';
import { describeReplica } from '../jobs/schedule/presence.ts';
import { type ShardRun, startShard } from '../jobs/shard-run.ts';
import { type Agenda, type Agendas, POLLING, type Run, timedRun } from './agenda.ts';
import type { Built, Entry } from './entry.ts';
import type { LaunchOptions } from './service.ts';
import { hasten } from './turns.ts';

/** Each replica reads the board each second, so it must stay small. */
export const MOST_RUNS = 1000;
const MOST_PARAMS = 16_384;
const MOST_ON_BOARD = 2 ** 21;

export interface LauncherSettings {
  store: Store;
  log: Logger;
  grace: Duration;
  replica: string;
  labels: readonly string[];
  now(): number;
}

/** Turns what is asked for into runs, and runs into executions. */
export class Launcher {
  readonly #settings: LauncherSettings;
  /** By request, the parameters that the store must not get. `isListed` is set once the board has shown the request. */
  readonly #secrets = new Map<string, { params: GivenParams; isListed?: true }>();
  #serial = 0;

  constructor(settings: LauncherSettings) {
    this.#settings = settings;
  }

  /** Refuses what could never run. A `scheduledAt` is that of an execution which is to be resumed. */
  async prepare(
    entry: Entry,
    cause: 'launch' | 'resume',
    { params: given, newInstance, drain, scheduledAt }: LaunchOptions & { scheduledAt?: Date | undefined },
  ): Promise<Run> {
    const { replica } = this.#settings;
    const params = withScheduled(entry.job, given, scheduledAt ?? new Date(this.#settings.now()));
    const { subject, isPolling, labels, allLabels } = await entry.build(params, scheduledAt?.getTime());
    const after = await this.#lastExecution(subject);
    const isEndless = isPolling && !drain;
    const request = { at: this.#settings.now(), newInstance, drain, after };
    if (isEndless && entry.kind === 'polling' && subject === entry.pollingSubject)
      return { id: POLLING, cause: 'polling', isEndless, request: newInstance ? request : undefined };

    const run: Run = scheduledAt ? timedRun(cause, scheduledAt.getTime()) : { id: subject, cause, isEndless };
    if (labels.length > 0 && (cause === 'launch' || isEndless)) run.labels = labels;
    if (storedParams(params).withheld) {
      const lacking = allLabels.find((label) => !this.#settings.labels.includes(label));
      if (lacking)
        throw new RefusedError(
          `a secret parameter stays in the worker that it is given to, so launch it on one with the label ${lacking}`,
        );
      const secret = String(this.#serial++);
      this.#secrets.set(secret, { params });
      return { ...run, request: { ...request, keeper: replica, secret } };
    }
    const encoded = encode(params);
    if (encoded.length > MOST_PARAMS)
      throw new RefusedError(`the parameters have ${encoded.length} characters, and may have ${MOST_PARAMS}`);
    return { ...run, request: { ...request, params: encoded } };
  }

  /** For a run that didn't get on the board. */
  discard({ request }: Run): void {
    if (request?.secret) this.#secrets.delete(request.secret);
  }

  /** Forgets the secrets of runs that have left the board. */
  follow(agendas: Agendas): void {
    if (this.#secrets.size === 0) return;
    const requests = [...agendas.values()].flatMap(({ runs }) => runs.flatMap(({ request }) => request ?? []));
    const listed = new Set(
      requests.filter(({ keeper }) => keeper === this.#settings.replica).map(({ secret }) => secret),
    );
    for (const [id, secret] of this.#secrets)
      if (listed.has(id)) secret.isListed = true;
      else if (secret.isListed) this.#secrets.delete(id);
  }

  start(entry: Entry, run: Run, placement: Placement): Execution {
    const { store, log, grace } = this.#settings;
    const { cause, scheduledAt, request } = run;
    // A polling job has one cursor for all of its times: each drains it.
    const drains = !request && scheduledAt !== undefined && entry.pollingSubject !== undefined;
    return startJob(
      { ...entry.job, placement },
      {
        clock: clockOfStore(store.records),
        leavesShards: true,
        store,
        log,
        grace,
        params: this.#paramsOf(run),
        drain: drains || (request?.drain ?? false),
        newInstance: request?.newInstance ?? false,
        ...(scheduledAt !== undefined && !drains && { scheduledAt: new Date(scheduledAt) }),
        // Whoever starts it again, after a kill, must find the instance that it began, even if that has completed.
        sameInstance: (latest) =>
          cause === 'resume' || (request !== undefined && latest.lastExecution !== request.after),
      },
    );
  }

  startShard({ job }: Entry, run: Run, name: string): ShardRun {
    const { store, log, grace } = this.#settings;
    return startShard(job, name, {
      store,
      log,
      grace,
      params: this.#paramsOf(run),
      clock: clockOfStore(store.records),
    });
  }

  /** Undefined if it can't be built. Its launch will say why. */
  async build(entry: Entry, run: Run): Promise<Built | undefined> {
    const { scheduledAt } = run;
    const time = scheduledAt === undefined ? undefined : new Date(scheduledAt);
    try {
      return await entry.build(withScheduled(entry.job, this.#paramsOf(run), time), scheduledAt);
    } catch {
      return undefined;
    }
  }

  /** For a run whose replica has died: whether an operator or its own plan had stopped it, so that it must not go on. */
  async wasStopped(entry: Entry, run: Run): Promise<boolean> {
    const { request } = run;
    const built = await this.build(entry, run);
    const id = built && (await this.#lastExecution(built.subject));
    const record = id === undefined || id === request?.after ? undefined : await getExecution(this.#settings.store, id);
    return record?.stopRequested ?? record?.pausedAt !== undefined;
  }

  #paramsOf({ request }: Run): GivenParams {
    if (request?.params !== undefined) return decode(request.params) as GivenParams;
    return this.#secrets.get(request?.secret ?? '')?.params ?? {};
  }

  async #lastExecution(subject: string): Promise<string | undefined> {
    return (await latestInstance(this.#settings.store.state, subject))?.lastExecution;
  }
}

/** An edit of the board. A run that is there already, and waits, is hastened instead. */
export function enlist(agenda: Agenda, job: string, run: Run, boardSize: number): void {
  if (agenda.isPaused) throw new RefusedError(`${job} is paused. Resume it first`);
  const known = agenda.runs.find(({ id }) => id === run.id);
  if (known?.claim)
    throw new RunningElsewhereError(`it is already running, in ${describeReplica(known.claim.replica)}`);
  if (!known) {
    refuseUnlessRoom(agenda, job, 1, boardSize);
    agenda.runs.push({ ...run });
    return;
  }
  hasten(known);
  if (known.request ?? run.request?.newInstance) Object.assign(known, run);
}

/** An edit of the board. Returns how many runs it has dropped. */
export function cancelWaiting(agenda: Agenda): number {
  const before = agenda.runs.length;
  agenda.runs = agenda.runs.filter(
    ({ claim, cause }) => claim !== undefined || cause === 'polling' || cause === 'schedule',
  );
  return before - agenda.runs.length;
}

export function refuseUnlessRoom({ runs }: Agenda, job: string, count: number, boardSize: number): void {
  if (runs.length + count > MOST_RUNS)
    throw new RefusedError(`${job} has ${runs.length} runs waiting, and can't have more than ${MOST_RUNS}`);
  if (boardSize > MOST_ON_BOARD) throw new RefusedError('the service has too many runs waiting. Ask again later');
}
