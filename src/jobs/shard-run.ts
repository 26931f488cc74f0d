import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { type Clock, systemClock } from '../core/clock.ts';
import type { Duration } from '../core/duration.ts';
import { kindOf, LockedError, RefusedError } from '../core/errors.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { FlowPlan } from '../core/plan.ts';
import { shardsOf } from '../core/shards.ts';
import { sharedOn } from '../core/shared.ts';
import type { State, Store } from '../core/store.ts';
import { Lease } from '../engine/lease.ts';
import { Outages } from '../engine/outages.ts';
import { Rounds } from '../engine/rounds.ts';
import { otherShape, type Shape, shapeOf } from '../engine/shape/shape.ts';
import { loadRecord } from './execution-record.ts';
import { LogPost } from './history/log-post.ts';
import { type Instance, latestInstance, unitOf } from './instance.ts';
import type { Job } from './job.ts';
import { loggerOf } from './log.ts';
import { type GivenParams, subjectOf, validateParams, withScheduled } from './params.ts';
import { JobPlan } from './plan/job-plan.ts';
import { runFlow } from './plan/run-flow.ts';
import { routeResults } from './route-results.ts';
import { graceOption, Stopper } from './stopper.ts';
import { outcomeOfFailure } from './summary.ts';

export interface ShardOptions {
  /** It stays open. */
  store: Store;
  params?: GivenParams | undefined;
  /** How long a stop waits for the work in flight. Default `20s`. */
  grace?: Duration | undefined;
  log?: Logger | undefined;
  clock?: Clock | undefined;
}

export interface ShardEnd {
  /** `stopped` also if an operator has stopped the job, or its instance is no longer the one that goes on. */
  status: 'stopped' | 'running-elsewhere' | 'refused' | 'failed';
  error?: ErrorReport;
}

interface Wanted {
  flow: FlowPlan;
  subject: string;
}

const LOOK_EVERY = 1000;

/** All shards of an instance in one process share a look at whether it goes on. */
const running = new Rounds<State, { instance: Instance; stop: () => void }>(LOOK_EVERY, async (state, shards) => {
  for (const { id, subject } of new Map(shards.map(({ instance }) => [instance.id, instance])).values()) {
    const latest = await latestInstance(state, subject);
    if (latest?.id === id && !(await isHalted(state, latest))) continue;
    for (const { instance, stop } of shards) if (instance.id === id) stop();
  }
});

/** Runs one of `shardsOf` a polling job under a lease of its own, whether or not the rest of the job is running. */
export function startShard(job: Job, name: string, options: ShardOptions): ShardRun {
  return new ShardRun(job, name, options);
}

export class ShardRun {
  /** Whether it has got the shard. */
  readonly started: Promise<boolean>;
  /** Never rejects. */
  readonly finished: Promise<ShardEnd>;
  readonly #stopper = new Stopper();
  readonly #grace: number;
  #onStarted!: (hasShard: boolean) => void;
  #subject: string | undefined;
  #end: ShardEnd = { status: 'stopped' };

  constructor(job: Job, name: string, options: ShardOptions) {
    this.#grace = graceOption(options.grace, 'grace');
    this.started = new Promise((resolve) => (this.#onStarted = resolve));
    const { store } = options;
    const log = loggerOf(options.log);
    const post = new LogPost(store, log, job.name, () => this.#latestExecution(store));
    this.finished = this.#run(job, name, options, post.log.child({ shard: name }))
      .catch((error: unknown) => this.#fail(error))
      .then(async () => {
        if (this.#end.status === 'failed') post.noteError(this.#end.error!, { fields: { shard: name } });
        await post.close();
        this.#stopper.dispose();
        this.#onStarted(false);
        return this.#end;
      });
  }

  /** Commits what is in flight within the grace period, and gives the shard up. */
  stop(): void {
    this.#stopper.stop(this.#grace);
  }

  async #run(job: Job, shard: string, options: ShardOptions, log: Logger): Promise<void> {
    const { store, params, clock = systemClock } = options;
    const { stopping, signal } = this.#stopper;
    const outages = new Outages(Infinity, clock, log);
    const wanted = await findShard(job, shard, params);
    this.#subject = wanted.subject;
    const owner = new Lease(store.lanes, `${wanted.subject}/${shard}`, (error) => this.#fail(error));
    const { state } = store;
    const shared = sharedOn(store, { clock, outageLimit: Infinity });
    const onWait = (holder: string): void => log.info(`waiting to see whether ${holder} is still running the shard`);
    try {
      const instance = await outages.outlast(async () => {
        await instanceFor(store, wanted);
        await owner.take(onWait, stopping);
        // From here on, whoever changes the instance or its shape takes this lease first.
        return instanceFor(store, wanted);
      }, stopping);
      if (await outages.outlast(() => isHalted(state, instance), stopping)) return;
      const member = { instance, stop: () => this.stop() };
      running.join(state, member);
      this.#onStarted(true);
      const host = { job: job.name, store, shared, owner, outages, log, clock, stopping, signal, grace: this.#grace };
      const shownAs = { execution: instance.lastExecution, shard };
      await runFlow({ ...host, shownAs, drain: false, share: { shard } }, unitOf(instance), wanted.flow).finally(() =>
        running.leave(state, member),
      );
    } finally {
      await shared.end();
      await owner.release();
    }
  }

  /** A shard outlasts its flow's executions. */
  async #latestExecution({ state }: Store): Promise<string | undefined> {
    if (this.#subject === undefined) return undefined;
    return (await latestInstance(state, this.#subject))?.lastExecution;
  }

  /** A takeover outranks an earlier failure, which it may have caused. */
  #fail(error: unknown): void {
    const kind = error instanceof LockedError ? 'elsewhere' : kindOf(error);
    if (kind === 'interrupted') return;
    this.#stopper.stop(kind === 'elsewhere' ? 0 : this.#grace);
    if (this.#end.error && kind !== 'elsewhere') return;
    this.#end = { status: outcomeOfFailure(kind), error: reportOf(error) };
  }
}

async function findShard(job: Job, name: string, given: GivenParams = {}): Promise<Wanted> {
  const { onlyFlow: flow, params } = new JobPlan(job, await validateParams(job, withScheduled(job, given)));
  if (!flow || !shardsOf(flow).includes(name)) throw new RefusedError(`the job has no shard '${name}'`);
  return { flow, subject: subjectOf(job, params) };
}

async function instanceFor({ state, results }: Store, { flow, subject }: Wanted): Promise<Instance> {
  const instance = await latestInstance(state, subject);
  const stored = instance && (await getValue<Shape>(state, keys.shape(instance.id)));
  if (!stored) throw new RefusedError("the job's source has yet to start, and its shards come after that");
  if (!isDeepStrictEqual(stored, shapeOf(routeResults(flow, results)))) throw otherShape();
  return instance;
}

async function isHalted(state: State, { abandoned, lastExecution }: Instance): Promise<boolean> {
  if (abandoned) return true;
  return lastExecution !== undefined && (await loadRecord(state, lastExecution))?.stopRequested === true;
}
