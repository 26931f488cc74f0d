import { hash } from 'node:crypto';
import PQueue from 'p-queue';
import { changeRecord } from '../../core/change-record.ts';
import { clockOfStore, sleep, systemClock } from '../../core/clock.ts';
import { InterruptedError, kindOf, RefusedError } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import { onAbort } from '../../core/on-abort.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { loadCheckpoints } from '../../engine/checkpoint.ts';
import { Outages } from '../../engine/outages.ts';
import { latestInstance } from '../instance.ts';
import type { Job } from '../job.ts';
import { loggerOf } from '../log.ts';
import { subjectOf, validateParams, withScheduled } from '../params.ts';
import { JobPlan } from '../plan/job-plan.ts';
import type { Offer, Placement } from '../plan/placement.ts';
import { type RunOptions, startJob } from '../run-job.ts';
import { graceOption, Stopper } from '../stopper.ts';
import { storeFor } from '../store-for.ts';
import { noTally, outcomeOfFailure, type Summary, sumTallies, type Tally, tallyOf } from '../summary.ts';
import { type Share, withShare } from './share.ts';
import { type PlannedPartition, unitOfPartition } from './stored-plan.ts';

export interface PodOptions extends Omit<RunOptions, 'sameInstance' | 'resumes' | 'drain'> {
  /** From 0. It takes each partition whose index, divided by `count`, leaves this. */
  index: number;
  /** With 1, the job runs as usual, but only once for the launch. */
  count: number;
  /** The same for all processes that are to do one launch together, and for no other. */
  launch: string;
}

/** `completed`: its share is done. The counts are what its own partitions have committed while it ran. */
export interface PodSummary extends Summary {
  /** The ids of the partitions that it has seen to their end. */
  partitions: string[];
  isJobComplete: boolean;
}

/** What the pods of one launch share. */
interface Launch {
  /** The subject's last execution before the launch. An instance with a later one is the launch's own. */
  after: string | undefined;
  /** The first one stays. A resume may add partitions, but the pods that they would fall to may have ended. */
  offer?: Offer;
}

const LOOK_EVERY = 500;
const KEPT = 30 * 86_400_000;

const podOptions = option.object({
  index: option.wholeNumber(0),
  count: option.wholeNumber(1),
  launch: option.text,
  grace: graceOption,
});

/** Does a fixed share of a job's first partitioned step. The first to come plans it, and the last to finish completes the job. */
export function startPartition(job: Job, options: PodOptions): { stop(): void; finished: Promise<PodSummary> } {
  const pod = new Pod(job, options);
  return { stop: () => pod.stop(), finished: pod.run() };
}

class Pod {
  readonly #job: Job;
  readonly #own: ReturnType<typeof podOptions>;
  readonly #options: RunOptions & Required<Pick<RunOptions, 'log'>>;
  readonly #stopper = new Stopper();
  readonly #outages: Outages;
  readonly #partitions: string[] = [];
  readonly #tallies: Tally[] = [];

  constructor(job: Job, { index, count, launch, ...options }: PodOptions) {
    this.#job = job;
    this.#own = podOptions({ index, count, launch, grace: options.grace }, 'startPartition()');
    if (index >= count) throw new RefusedError(`the index is ${index}, but must be below the count, ${count}`);
    this.#options = { ...options, log: loggerOf(options.log) };
    this.#outages = new Outages(job.outageLimit, systemClock, this.#options.log);
  }

  stop(): void {
    this.#stopper.stop(this.#own.grace);
  }

  async run(): Promise<PodSummary> {
    const startedAt = performance.now();
    const plain = { job: this.#job.name, completedBefore: false, ...noTally() };
    const last = await this.#open().catch((error: unknown): Partial<Summary> => {
      const kind = kindOf(error);
      if (kind === 'interrupted') return { status: 'stopped' };
      return { status: outcomeOfFailure(kind), error: reportOf(error) };
    });
    this.#stopper.dispose();
    return {
      status: 'completed',
      ...plain,
      ...last,
      ...(this.#tallies.length > 0 && sumTallies(this.#tallies.map((tally) => ['', tally]))),
      durationMs: Math.round(performance.now() - startedAt),
      partitions: this.#partitions,
      isJobComplete: last?.status === 'completed',
    };
  }

  async #open(): Promise<Summary | undefined> {
    const job = this.#job;
    const { scheduledAt, params: given } = this.#options;
    const params = await validateParams(job, withScheduled(job, given, scheduledAt));
    const plan = new JobPlan(job, params, scheduledAt);
    if (this.#own.count > 1 || plan.isPolling) refuseInPods(plan);
    const store = await this.#ask(() => storeFor(this.#options.store, this.#options));
    try {
      if (!store.durable) throw new RefusedError(`processes can't share the store ${store.location}`);
      return await this.#work(store, subjectOf(job, params, scheduledAt));
    } finally {
      await store.close();
    }
  }

  /** Resolves with the execution that has ended the job, if this pod has run it. */
  async #work(store: Store, subject: string): Promise<Summary | undefined> {
    const key = `pods/${subject}/${hash('sha256', this.#own.launch).slice(0, 32)}`;
    for (;;) {
      const launch = await this.#ask(() =>
        changeLaunch(store, key, async (known) => {
          return known ?? { after: (await latestInstance(store.state, subject))?.lastExecution };
        }),
      );
      if (launch.offer && !(await this.#doShare(store, launch.offer))) return undefined;
      const summary = await this.#execute(store, key, launch);
      if (summary?.status === 'running-elsewhere') await sleep(systemClock, LOOK_EVERY, this.#stopper.stopping);
      else if (summary) return summary;
    }
  }

  /** Tells whether all of the offer's partitions are done. Each pod asks after its own last commit, so the last one finds that. */
  async #doShare(store: Store, offer: Offer): Promise<boolean> {
    const { index, count, grace } = this.#own;
    const { log, params, scheduledAt } = this.#options;
    const { stopping, signal } = this.#stopper;
    const job = this.#job;
    const settings = {
      store,
      job,
      offer,
      log,
      grace,
      stopping,
      signal,
      params: withScheduled(job, params, scheduledAt),
    };
    const left = await withShare(settings, async (share) => {
      const threads = new PQueue({ concurrency: share.threads });
      const undone = async (): Promise<PlannedPartition[]> =>
        (await share.undone()).filter((partition) => partition.index < offer.count);
      const own = (await undone()).filter((partition) => partition.index % count === index);
      const ends = await Promise.allSettled(own.map((each) => threads.add(() => this.#finish(store, share, each))));
      const failures = ends.flatMap((end) => (end.status === 'rejected' ? [end.reason as unknown] : []));
      if (failures.length > 0) throw failures.find((error) => kindOf(error) !== 'interrupted') ?? failures[0];
      return undone();
    });
    return !left?.length;
  }

  async #finish({ state }: Store, share: Share, partition: PlannedPartition): Promise<void> {
    const { instance } = unitOfPartition(share.unit, partition.index);
    for (let tries = 0; ; tries++) {
      const before = await this.#ask(() => loadCheckpoints(state, instance));
      if ((await share.run(partition)) === 'completed') {
        this.#partitions.push(partition.id);
        this.#tallies.push(tallyOf(await this.#ask(() => loadCheckpoints(state, instance)), before));
        return;
      }
      if (tries === 0) share.log.info(`waiting for partition ${partition.id}, which is running elsewhere`);
      await sleep(systemClock, LOOK_EVERY, this.#stopper.stopping);
    }
  }

  /** Runs the job as far as it gets without the pods' partitions. Resolves with undefined if it has stopped at those. */
  async #execute(store: Store, key: string, { after, offer: done }: Launch): Promise<Summary | undefined> {
    let hasOffered = false;
    const placement: Placement = {
      admits: () => true,
      offer: async (offer) => {
        // The pod that completes the job runs by itself any other partitioned step, and partitions that have been added.
        if (done || offer.job !== this.#job.name) return undefined;
        const launch = await this.#ask(() =>
          changeLaunch(store, key, async (known) => ({ after, offer: known?.offer ?? offer })),
        );
        if (launch.offer?.step !== offer.step) return undefined;
        hasOffered = true;
        throw new InterruptedError('its partitions are left to the pods');
      },
    };
    const execution = startJob(this.#own.count > 1 ? { ...this.#job, placement } : this.#job, {
      clock: clockOfStore(store.records),
      ...this.#options,
      store,
      results: undefined,
      sameInstance: ({ lastExecution }) => lastExecution !== after,
    });
    const summary = await execution.finished.finally(onAbort(this.#stopper.stopping, () => execution.stop()));
    return hasOffered && summary.status === 'stopped' ? undefined : summary;
  }

  #ask<T>(question: () => Promise<T>): Promise<T> {
    return this.#outages.outlast(question, this.#stopper.stopping);
  }
}

async function changeLaunch(
  { records }: Store,
  key: string,
  change: (known: Launch | undefined) => Promise<Launch>,
): Promise<Launch> {
  const after = await changeRecord(records, key, KEPT, async (before) =>
    JSON.stringify(await change(before === undefined ? undefined : (JSON.parse(before) as Launch))),
  );
  return JSON.parse(after) as Launch;
}

/** No execution runs while the pods work, so nothing could hold a lock. */
export function refuseInPods({ job, isPolling, locks, steps }: JobPlan): void {
  const why = isPolling
    ? 'it polls, and so has no partitions'
    : !job.restartable
      ? 'it has restartable: false, and the last of them would have to resume it'
      : (locks.length > 0 || steps.some(({ settings }) => settings.lock)) &&
        'none of them would hold its lock throughout';
  if (why) throw new RefusedError(`${job.name} can't be shared out among pods: ${why}`);
}
