import { pathToFileURL } from 'node:url';
import type { Logger } from 'pino';
import { type Clock, systemClock } from '../core/clock.ts';
import { FatalError, kindOf, messageOf, RefusedError } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import { option } from '../core/options.ts';
import { Pulse } from '../core/pulse.ts';
import type { Store } from '../core/store.ts';
import { requireRecord } from '../jobs/history/executions.ts';
import { pruneWhenDue } from '../jobs/history/prune.ts';
import { resumption } from '../jobs/history/resume.ts';
import type { Job } from '../jobs/job.ts';
import { resultsElsewhere } from '../jobs/route-results.ts';
import { paramsOption } from '../jobs/run-job.ts';
import { backfillTimes, type BackfillRange } from '../jobs/schedule/backfill.ts';
import type { Notify } from '../jobs/schedule/notify.ts';
import { Presence } from '../jobs/schedule/presence.ts';
import type { Summary } from '../jobs/summary.ts';
import { agendaOf, type Agendas, type Run, timedRun } from './agenda.ts';
import { agendaBoard, type Board } from './board.ts';
import type { Catalog } from './catalog.ts';
import { Chores } from './chores.ts';
import { Dispatcher, type Underway } from './dispatcher.ts';
import { addRuns } from './due.ts';
import { Entry } from './entry.ts';
import { Fits, OTHER_MODULE } from './fits.ts';
import { Helper } from './helper.ts';
import { statusOf } from './job-status.ts';
import { cancelWaiting, enlist, Launcher, MOST_RUNS, refuseUnlessRoom } from './launcher.ts';
import { Notifier } from './notifier.ts';
import { setPaused } from './pause.ts';
import { Repeater } from './repeater.ts';
import { type Member, Roster } from './roster.ts';
import { explain, Rounds } from './rounds.ts';
import type { BrokenModule, Health, Launch, LaunchOptions, ServedExecution, ServedJob, Service } from './service.ts';
import { ShardKeeper } from './shard-keeper.ts';
import { endsWithin } from './within.ts';

const CHORES_EVERY = 10_000;

/** A round that takes this long is waiting for a store that doesn't answer, and one that takes the longer time never ends. */
const SLOW_ROUND = 10_000;
const STUCK_ROUND = 600_000;

/** How long a drain goes on beyond the grace period, to hand runs back and send notices. */
const LAST_WORDS = 3000;
const LEAVE_WITHIN = 500;

export interface ReplicaSettings {
  store: Store;
  log: Logger;
  concurrency: number;
  grace: number;
  labels: readonly string[];
  notify: Notify | undefined;
  clock: Clock | undefined;
  /** Closes what was opened for the replica, once it has drained. */
  close(graceLeft: number): Promise<void>;
}

const flag = option.optional(option.boolean);
const launchOptions = option.object({ params: paramsOption, newInstance: flag, drain: flag });

export class Replica implements Service {
  readonly store: Store;
  readonly log: Logger;
  readonly startedAt: Date = new Date();
  readonly definitions: ReadonlyMap<string, Job>;
  readonly brokenModules: readonly BrokenModule[];
  readonly stopped: Promise<void>;
  url: string | undefined;
  readonly #settings: ReplicaSettings;
  readonly #entries: ReadonlyMap<string, Entry>;
  readonly #presence: Presence;
  readonly #board: Board;
  readonly #launcher: Launcher;
  readonly #dispatcher: Dispatcher;
  readonly #fits: Fits;
  readonly #helper: Helper;
  readonly #notifier: Notifier;
  readonly #rounds: Rounds;
  readonly #chores: Chores;
  readonly #repeaters: Record<'rounds' | 'chores' | 'pruning', Repeater>;
  readonly #listeners = new Set<(started: ServedExecution) => void>();
  readonly #roundEnded = new Pulse();
  readonly #firstRound = this.#roundEnded.wait();
  readonly #stopping = new AbortController();
  #misfits: string[] = [];
  #isStarted = false;

  constructor({ jobs, broken }: Catalog, settings: ReplicaSettings) {
    const { store, log, notify, clock } = (this.#settings = settings);
    this.store = store;
    this.log = log;
    this.definitions = jobs;
    this.brokenModules = broken;
    const entries = (this.#entries = new Map(
      [...jobs].map(([name, job]) => [name, new Entry(job, notify, resultsElsewhere(store))]),
    ));
    const presence = (this.#presence = new Presence(store));
    const board = (this.#board = agendaBoard(store.records, (agendas) => this.#follow(agendas)));
    const shared = { ...settings, entries, board, replica: presence.id, now: () => this.#now() };
    const launcher = (this.#launcher = new Launcher(shared));
    const roster = new Roster(store.records, presence);
    const fits = (this.#fits = new Fits({ ...shared, launcher }));
    this.#helper = new Helper(shared);
    const shards = new ShardKeeper({
      ...shared,
      startShard: (entry, run, name) => launcher.startShard(entry, run, name),
      onShardEnd: () => this.#repeaters.rounds.wake(),
    });
    const dispatcher = (this.#dispatcher = new Dispatcher({
      ...shared,
      fits,
      shards,
      takers: () => roster.takers,
      publish: () => board.change((agendas) => this.#dispatcher.plan(agendas)),
      start: (entry, run, placement) => launcher.start(entry, run, placement),
      wasAskedToStop: (id) =>
        requireRecord(store, id).then(
          ({ stopRequested = false }) => stopRequested,
          () => false,
        ),
      onStart: (started) => this.#onStart(started),
      onEnd: (ended, summary) => this.#onEnd(ended, summary),
    }));
    const targets = [...entries].map(([name, entry]) => [name, entry.notify] as const);
    const notified = [...targets, ...broken.map(({ module }) => [module, notify] as const)].flatMap(([name, target]) =>
      target ? [[name, target] as const] : [],
    );
    const notifier = (this.#notifier = new Notifier(presence.id, new Map(notified), log, () =>
      this.#repeaters.rounds.wake(),
    ));
    this.#rounds = new Rounds({
      ...shared,
      presence,
      roster,
      fits,
      describe: () => this.#describe(),
      launcher,
      dispatcher,
      notifier,
      brokenModules: broken,
    });
    this.#chores = new Chores({ ...shared, launcher });
    const { signal } = this.#stopping;
    this.#repeaters = {
      rounds: new Repeater(clock ?? systemClock, () => this.#rounds.run().finally(this.#roundEnded.notify)),
      chores: new Repeater(clock ?? systemClock, () => this.#doChores()),
      pruning: new Repeater(systemClock, () => pruneWhenDue(store, { log, signal }).then(() => 60_000)),
    };
    this.stopped = new Promise((resolve) => signal.addEventListener('abort', () => resolve(this.#drain())));
  }

  /** Builds each job, and says what will become of it. */
  async examine(): Promise<void> {
    for (const { module, error } of this.brokenModules) this.log.error({ module }, error.message);
    for (const entry of this.#entries.values()) {
      await entry.examine(this.#now());
      explain(entry, this.log, this.#now());
    }
  }

  /** Resolves after the first round. */
  async start(): Promise<void> {
    this.#repeaters.rounds.wake();
    await this.#firstRound;
    this.#isStarted = true;
    this.#repeaters.chores.wake();
    this.#repeaters.pruning.wake();
    this.log.info({ jobs: this.#entries.size, store: this.store.location }, 'serving');
  }

  jobs(): ServedJob[] {
    const agendas = this.#board.current;
    return [...this.#entries].map(([name, entry]) =>
      statusOf(entry, agendaOf(agendas, name), this.#dispatcher, this.#now()),
    );
  }

  running(): ServedExecution[] {
    return this.#dispatcher.running();
  }

  onStart(listener: (started: ServedExecution) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  async launch(job: string, options?: LaunchOptions): Promise<Launch> {
    const entry = this.#entry(job);
    return this.#enlist(entry, await this.#launcher.prepare(entry, 'launch', launchOptions(options, 'launch()')));
  }

  async resumeExecution(id: string, { params }: Pick<LaunchOptions, 'params'> = {}): Promise<Launch> {
    const entry = this.#entry((await requireRecord(this.store, id)).job);
    const { options } = await resumption(this.store, id, { job: entry.job, params });
    return this.#enlist(entry, await this.#launcher.prepare(entry, 'resume', options));
  }

  async backfill(job: string, range: BackfillRange): Promise<Date[]> {
    const entry = this.#entry(job);
    if (entry.error) throw new RefusedError(entry.error.message);
    const times = await backfillTimes(entry.job, range, this.#now(), MOST_RUNS);
    const runs = times.map((time) => timedRun('backfill', time.getTime()));
    await this.#edit((agendas) => {
      refuseUnlessRoom(agendaOf(agendas, job), job, runs.length, this.#board.size);
      addRuns(agendaOf(agendas, job), runs);
    });
    return times;
  }

  async cancel(job: string): Promise<number> {
    this.#entry(job);
    return this.#edit((agendas) => cancelWaiting(agendaOf(agendas, job)));
  }

  async pause(job: string): Promise<void> {
    this.#entry(job);
    await this.#edit((agendas) => setPaused(agendas, job, true));
  }

  async resume(job: string): Promise<void> {
    this.#entry(job);
    await this.#edit((agendas) => setPaused(agendas, job, false));
  }

  health(): Health {
    const { busyFor } = this.#repeaters.rounds;
    const reason = this.#stopping.signal.aborted
      ? 'it is draining'
      : !this.#isStarted
        ? 'it is starting'
        : busyFor > SLOW_ROUND
          ? "the store doesn't answer"
          : this.#rounds.trouble && reportOf(this.#rounds.trouble).message;
    return { live: busyFor < STUCK_ROUND, ready: !reason, reason };
  }

  reportStray(error: unknown): void {
    const { message, stack } = reportOf(error);
    const trace = error instanceof Error ? (error.stack ?? '') : '';
    const job = [...this.definitions.values()].find(
      ({ module }) => module && [module, pathToFileURL(module).href].some((name) => trace.includes(`${name}:`)),
    )?.name;
    const text = `an error was thrown outside the flow's functions: ${message}`;
    const guilty = this.#dispatcher.running().filter((underway) => underway.job === job);
    if (guilty.length === 0) this.log.error({ job, stack }, text);
    for (const { execution } of guilty) execution.fail(new FatalError(text, { cause: error }));
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.stopped;
  }

  #now(): number {
    return (this.#settings.clock ?? this.store.records).now();
  }

  #entry(job: string): Entry {
    const entry = this.#entries.get(job);
    if (!entry) throw new RefusedError(`no job named '${job}' is served here`);
    return entry;
  }

  /** What the edit lets start is claimed in the same write. */
  async #edit<Result>(edit: (agendas: Agendas) => Result): Promise<Result> {
    if (this.#stopping.signal.aborted) throw new RefusedError('the service is stopping');
    await this.#firstRound;
    await this.#presence.announce();
    return this.#board.change((agendas) => {
      const result = edit(agendas);
      this.#dispatcher.plan(agendas);
      return result;
    });
  }

  async #enlist(entry: Entry, run: Run): Promise<Launch> {
    const job = entry.job.name;
    let underway: Underway | undefined;
    const forget = this.onStart((started) => {
      if (started.job === job && (started as Underway).run === run.id) underway = started as Underway;
    });
    try {
      await this.#edit((agendas) => enlist(agendaOf(agendas, job), job, run, this.#board.size));
    } catch (error) {
      if (kindOf(error) !== 'outage') this.#launcher.discard(run);
      throw error;
    } finally {
      forget();
    }
    if (!underway) {
      const agenda = agendaOf(this.#board.current, job);
      const listed = agenda.runs.find(({ id }) => id === run.id) ?? run;
      return { status: 'queued', reason: this.#dispatcher.whyWaiting(agenda, entry, listed) };
    }
    const { started, finished } = underway.execution;
    const execution = await started;
    return execution === undefined
      ? { status: 'ended', summary: await finished }
      : { status: 'started', execution, finished };
  }

  #follow(agendas: Agendas): void {
    this.#launcher.follow(agendas);
    this.#dispatcher.follow(agendas);
    this.#helper.follow(agendas);
    this.#notifier.follow(agendas);
  }

  #describe(): Omit<Member, 'joinedAt'> {
    const before = this.#misfits;
    this.#misfits = this.#fits.misfitsIn(this.#board.current);
    for (const job of this.#misfits.filter((name) => !before.includes(name)))
      this.log.warn({ job }, `${OTHER_MODULE}. So it takes the flow only once no worker that matches is left`);
    const misfits = [...this.#misfits.map((job) => [job, OTHER_MODULE] as const), ...this.#helper.refusals()];
    return {
      labels: this.#settings.labels,
      isDraining: this.#stopping.signal.aborted || undefined,
      misfits: misfits.length > 0 ? Object.fromEntries(misfits) : undefined,
    };
  }

  #onStart(started: ServedExecution): void {
    for (const listener of this.#listeners) {
      try {
        listener(started);
      } catch (error) {
        this.log.error({ job: started.job }, `a listener of onStart failed: ${messageOf(error)}`);
      }
    }
  }

  #onEnd({ cause, scheduledAt }: ServedExecution, { stages: _stages, error, ...summary }: Summary): void {
    const fields = { ...summary, cause, scheduledAt };
    if (summary.status === 'running-elsewhere' && !summary.execution) this.log.debug(fields, error?.message);
    else if (error) this.log.error({ ...fields, stack: error.stack }, error.message);
    else this.log.info(fields, summary.completedBefore ? 'completed before, so nothing was run' : summary.status);
    this.#repeaters.rounds.wake();
    if (summary.deadLetters > 0) this.#repeaters.chores.wake();
  }

  async #doChores(): Promise<number> {
    try {
      await this.#chores.reportDeadLetters();
      await this.#chores.reportStalls(this.#dispatcher.running().filter(({ isEndless }) => isEndless));
      await this.#chores.resumeInterrupted();
    } catch (error) {
      // The rounds report an outage.
      if (kindOf(error) !== 'outage') this.log.error(`the service's upkeep failed: ${messageOf(error)}`);
    }
    return CHORES_EVERY;
  }

  async #drain(): Promise<void> {
    const { rounds, chores, pruning } = this.#repeaters;
    const ended = Promise.all([this.#dispatcher.drain(), this.#helper.drain()]);
    if (this.#isStarted) rounds.wake();
    const upkeep = Promise.all([chores.stop(), pruning.stop()]);
    const handBack = async (): Promise<void> => {
      await upkeep;
      while (!this.#dispatcher.isIdle || !this.#notifier.isIdle) await this.#roundEnded.wait();
      await rounds.stop();
    };
    const graceEnd = performance.now() + this.#settings.grace;
    await endsWithin(this.#settings.grace, ended);
    if (!(await endsWithin(LAST_WORDS, handBack()))) {
      this.log.warn('not all was handed back in time, so other replicas will find out by themselves');
      void rounds.stop();
    }
    await endsWithin(LEAVE_WITHIN, this.#presence.leave());
    await this.#settings.close(Math.max(0, graceEnd - performance.now()));
    if (this.#isStarted) this.log.info('drained');
  }
}
