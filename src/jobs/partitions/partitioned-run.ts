import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import { abortable, sleep, systemClock } from '../../core/clock.ts';
import { FatalError, kindOf, messageOf } from '../../core/errors.ts';
import { keys } from '../../core/keyspace.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { Pulse } from '../../core/pulse.ts';
import { BadRecordError } from '../../engine/failure-policy.ts';
import { checkSkipTotals } from '../../engine/skip-limits.ts';
import { isStillRunning } from '../inspect.ts';
import type { Withdraw } from '../plan/placement.ts';
import { type FlowEnd, type Host, runFlow } from '../plan/run-flow.ts';
import type { StepContext } from '../plan/step-work.ts';
import { routeResults } from '../route-results.ts';
import { Stopper } from '../stopper.ts';
import { arrange, type Arrangement } from './arrange.ts';
import { consolidatingFlow, removeGathered } from './consolidation.ts';
import { Crew } from './crew.ts';
import {
  begunInPartitions,
  fingerprintsOf,
  refuseChangedInput,
  refuseIfBegunWhole,
  refuseUnevenShares,
} from './input-checks.ts';
import { makePlan, threadsOf } from './make-plan.ts';
import { outputOf } from './markers.ts';
import { type Listed, PartitionHistory } from './partition-history.ts';
import { type PartitionEnd, withLease } from './run-partition.ts';
import { meterOfAll, Standing } from './standing.ts';
import {
  CONSOLIDATION,
  loadPlan,
  type PlannedPartition,
  planChanges,
  type StoredPlan,
  unitOfPartition,
} from './stored-plan.ts';

/** How often the store is asked how far the partitions are, and whether one that another has is free. */
const LOOK_EVERY = 250;

/** More partitions than this are looked at in turns, so that a large fleet doesn't load the store. */
const AT_A_LOOK = 16;

/** How long other processes may take to hear that a step has ended. */
const RECALL_TAKES = 2000;

/** After this many failures in a row that are no record's fault, the other partitions would fail too. */
const HOPELESS = 3;

/** The name of the consolidation in logs and history. */
const CONSOLIDATING = '(all)';

interface Failure {
  partition: PlannedPartition;
  error: unknown;
}

/** Plans a flow's partitions, runs those that are not done, and consolidates their output. It rejects as `runFlow` does. */
export function runPartitioned(context: StepContext, flow: FlowPlan): Promise<FlowEnd> {
  const run = (): Promise<FlowEnd> => new PartitionedRun(context, flow).run();
  // A job that is one flow has no step in history, under which its partitions could be listed.
  return context.host.shownAs?.step
    ? run()
    : new PartitionHistory(context).around({ id: undefined, kind: 'flow' }, run);
}

/** It keeps nothing that the store doesn't have: the step is complete when each partition has stored that it is. */
class PartitionedRun {
  readonly #context: StepContext;
  readonly #flow: FlowPlan;
  readonly #arrangement: Arrangement;
  readonly #stopper: Stopper;
  readonly #host: Host;
  readonly #crew: Crew;
  readonly #history: PartitionHistory;
  readonly #standings: Standing[] = [];
  readonly #running = new Set<Standing>();
  readonly #failures: Failure[] = [];
  /** A failure of the step as a whole, which stops all partitions. */
  #overall: { error: unknown } | undefined;
  #failuresInARow = 0;
  readonly #threads = new PQueue();
  /** How many partitions have a thread here, or wait for one. */
  #asking = 0;
  readonly #changed = new Pulse();

  constructor(context: StepContext, flow: FlowPlan) {
    this.#context = context;
    this.#flow = routeResults(flow, context.host.store.results);
    this.#arrangement = arrange(flow);
    this.#stopper = new Stopper(context.host);
    this.#host = { ...context.host, stopping: this.#stopper.stopping, signal: this.#stopper.signal };
    this.#crew = new Crew(context, this.#host);
    this.#history = new PartitionHistory(context);
  }

  async run(): Promise<FlowEnd> {
    const { store, outages, stopping } = this.#host;
    try {
      const { plan, isNew } = await outages.outlast(() => this.#plan(), stopping);
      const consolidation = await outages.outlast(
        () => Standing.load(store.state, this.#context.unit, CONSOLIDATION, isNew),
        stopping,
      );
      this.#context.measure(meterOfAll(this.#standings, consolidation));
      await this.#runAll(plan);
      await this.#crew.end();
      this.#checkSkips(true);
      const fingerprints = fingerprintsOf(this.#flow, plan, this.#standings);
      if (this.#arrangement.keys) refuseUnevenShares(this.#flow, this.#standings, this.#host.log);
      if (plan.consolidated.length > 0) await this.#consolidate(plan, consolidation);
      return { ending: 'complete', fingerprints };
    } finally {
      await this.#crew.end();
      this.#stopper.dispose();
    }
  }

  async #plan(): Promise<{ plan: StoredPlan; isNew: boolean }> {
    const { unit } = this.#context;
    const { store, shared, log, stopping } = this.#host;
    const stored = await loadPlan(store.state, unit);
    if (!stored) await refuseIfBegunWhole(store.state, unit, this.#flow);
    if (!stored) this.#crew.prepare(Math.min(threadsOf(this.#arrangement), this.#arrangement.count ?? 2));
    const channelContext = { polling: false, log, shared, signal: stopping };
    const isConsolidating =
      stored && (await store.state.get([keys.shape(unitOfPartition(unit, CONSOLIDATION).instance)]))[0];
    // Once the output is being written, no partition may be added.
    const plan = isConsolidating
      ? stored
      : await abortable(makePlan(this.#flow, this.#arrangement, stored, channelContext), stopping);
    this.#standings.length = 0;
    for (const { index } of plan.partitions)
      this.#standings.push(await Standing.load(store.state, unit, index, !stored));
    if (stored) await refuseChangedInput(this.#flow, { stored, now: plan }, this.#standings, channelContext);

    const done = plan.partitions.filter(({ index }) => this.#standings[index]!.done);
    await this.#context.commit([
      ...(isDeepStrictEqual(plan, stored) ? [] : [...planChanges(unit, plan), ...begunInPartitions(unit, this.#flow)]),
      ...done.flatMap((partition) => this.#history.passedOver(this.#listed(partition))),
    ]);
    const partitions = plan.count === 1 ? 'one partition' : `${plan.count} partitions`;
    log.info(stored ? `${done.length} of the ${partitions} that were planned have completed` : `planned ${partitions}`);
    return { plan, isNew: !stored };
  }

  async #runAll({ partitions }: StoredPlan): Promise<void> {
    const { stopping, shared } = this.#host;
    const waiting = partitions.filter(({ index }) => !this.#standings[index]!.done);
    const withdraw = waiting.length > 0 ? await this.#context.offer(partitions.length) : undefined;
    const threads = this.#threads;
    // A dry run prints its rows, which are easier to read in order.
    threads.concurrency = shared.dryRun ? 1 : threadsOf(this.#arrangement);
    let looking: Promise<unknown> | undefined;
    // On a slow store, looks would otherwise pile up.
    const look = (): void => void (looking ??= this.#look().finally(() => (looking = undefined)));
    const watch = setInterval(look, LOOK_EVERY).unref();
    const runs: Promise<void>[] = [];
    while (waiting.length > 0) {
      const changed = this.#changed.wait();
      const standing = this.#standings[waiting[0]!.index]!;
      // Others take them in the same order. One that they have needs no thread here.
      const isElsewhere = withdraw !== undefined && (await this.#isElsewhere(standing));
      if (stopping.aborted || this.#failuresInARow >= HOPELESS) break;
      if (isElsewhere || this.#asking < threads.concurrency) runs.push(this.#runOne(waiting.shift()!, isElsewhere));
      else await changed;
    }
    // What others have must end too, if this process gives up.
    if (waiting.length > 0 && withdraw) this.#stopper.stop(this.#host.grace);
    await Promise.all(runs);
    clearInterval(watch);
    if (withdraw) await this.#recall(withdraw);
    const takeover = this.#failures.find(({ error }) => kindOf(error) === 'elsewhere');
    if (takeover) throw takeover.error;
    if (this.#failures.length > 0) throw summaryOf(this.#failures, waiting.length);
    if (this.#overall) throw this.#overall.error;
    if (this.#standings.some(({ done }) => !done)) throw stopping.reason;
  }

  async #runOne(partition: PlannedPartition, isElsewhere: boolean): Promise<void> {
    const standing = this.#standings[partition.index]!;
    const log = this.#host.log.child({ partition: partition.id });
    let isAsking = false;
    const setAsking = (isNow: boolean): void => {
      this.#asking += Number(isNow) - Number(isAsking);
      isAsking = isNow;
      if (!isNow) this.#changed.notify();
    };
    const start = async (): Promise<PartitionEnd> => {
      if (!isAsking && (await this.#isElsewhere(standing))) return standing.done ? 'completed' : 'taken';
      setAsking(true);
      const end = await this.#threads.add(() => this.#crew.run(partition.index, (run) => (standing.live = run)));
      if (end === 'taken') setAsking(false);
      return end;
    };
    setAsking(!isElsewhere);
    try {
      await this.#history.around(this.#listed(partition), () => {
        const verb = isElsewhere ? 'another process has' : standing.atStart.length > 0 ? 'resuming' : 'starting';
        log.info(`${verb} ${nameOf(partition)}`);
        return this.#untilDone(standing, start, isElsewhere);
      });
      this.#failuresInARow = 0;
      log.info(`partition ${partition.id} has completed`);
      this.#stopIfOverLimit();
    } catch (error) {
      const kind = kindOf(error);
      if (kind === 'interrupted') return this.#stopper.stop(this.#host.grace);
      log.error(`partition ${partition.id} has failed: ${messageOf(error)}`);
      this.#failures.push({ partition, error });
      if (!(error instanceof BadRecordError)) this.#failuresInARow++;
      if (kind === 'elsewhere' || kind === 'refused') this.#stopper.stop(kind === 'refused' ? this.#host.grace : 0);
    } finally {
      setAsking(false);
    }
  }

  /** Whether another process is running it, or has completed it. An outage is left to the partition to wait out. */
  async #isElsewhere(standing: Standing): Promise<boolean> {
    const look = async (): Promise<boolean> => {
      if (await isStillRunning(this.#host.store, standing.unit.subject)) return true;
      await standing.refresh();
      return standing.done !== undefined;
    };
    return look().catch(() => false);
  }

  /** What follows a step that has stopped or failed must not meet partitions that others still run. */
  async #recall(withdraw: Withdraw): Promise<void> {
    if (this.#failures.some(({ error }) => kindOf(error) === 'elsewhere')) return void withdraw().catch(() => {});
    const { store, grace } = this.#host;
    // Node 20 collects a timeout's signal that only `AbortSignal.any` refers to, which then never fires.
    const patience = new Stopper(this.#context.host);
    const { signal } = patience;
    const recall = async (): Promise<void> => {
      await withdraw();
      for (const { unit } of this.#standings.filter(({ done }) => !done))
        while (await isStillRunning(store, unit.subject)) await sleep(systemClock, LOOK_EVERY, signal);
    };
    patience.stop(grace + RECALL_TAKES);
    await abortable(recall(), signal).catch(() => {});
    patience.dispose();
  }

  /** While another has it, it is waited for. */
  async #untilDone(standing: Standing, start: () => Promise<PartitionEnd>, isKnown = false): Promise<void> {
    const { outages, log, stopping, signal } = this.#host;
    this.#running.add(standing);
    try {
      for (let tries = 0; (await start()) === 'taken'; tries++) {
        if (tries === 0 && !isKnown) log.info('waiting for a partition that is running elsewhere');
        await sleep(systemClock, LOOK_EVERY * Math.ceil(this.#running.size / AT_A_LOOK), stopping);
      }
    } catch (error) {
      await standing.refresh().catch(() => {});
      throw error;
    } finally {
      this.#running.delete(standing);
    }
    await outages.outlast(() => standing.refresh(), signal);
    standing.live = undefined;
  }

  async #look(): Promise<void> {
    this.#changed.notify();
    const some = [...this.#running].slice(0, AT_A_LOOK);
    // They go to the end of the line.
    for (const standing of some) if (this.#running.delete(standing)) this.#running.add(standing);
    await Promise.allSettled(some.map((standing) => standing.refresh()));
    this.#stopIfOverLimit();
  }

  #stopIfOverLimit(): void {
    try {
      this.#checkSkips(false);
    } catch (error) {
      this.#overall ??= { error };
      this.#stopper.stop(this.#host.grace);
    }
  }

  #checkSkips(isFinal: boolean): void {
    checkSkipTotals(
      this.#flow,
      this.#standings.flatMap(({ checkpoints }) => checkpoints),
      isFinal,
    );
  }

  async #consolidate(plan: StoredPlan, standing: Standing): Promise<void> {
    const { unit } = this.#context;
    const { store, shownAs, outages, signal } = this.#host;
    const checkpoints = this.#standings.flatMap((each) => each.checkpoints);
    const gathered = consolidatingFlow(this.#flow, unit, plan, checkpoints);
    const flow = { ...gathered, lanes: gathered.lanes.map((lane) => ({ ...lane, output: outputOf(lane, unit) })) };
    const description = flow.lanes.map(({ destination }) => destination!.identity).join(', ');
    const log = this.#host.log.child({ partition: CONSOLIDATING });
    const host = { ...this.#host, log, ...(shownAs && { shownAs: { ...shownAs, partition: CONSOLIDATING } }) };
    const start = (): Promise<PartitionEnd> =>
      withLease(host, standing.unit, (owned) => runFlow(owned, standing.unit, flow, (run) => (standing.live = run)));
    log.info(`consolidating the partitions' rows into ${description}`);
    await this.#history.around({ id: CONSOLIDATING, kind: 'consolidation', description, standing }, () =>
      this.#untilDone(standing, start),
    );
    await outages.outlast(
      () => removeGathered(store.state, unit, plan, (changes) => this.#context.commit(changes)),
      signal,
    );
  }

  #listed({ id, index, description }: PlannedPartition): Listed {
    return { id, kind: 'partition', description, standing: this.#standings[index]! };
  }
}

function nameOf({ id, description }: PlannedPartition): string {
  return `partition ${id}${description ? ` (${description})` : ''}`;
}

/** The error of the first partition that has failed, with word of the others. A refusal goes first, as a rerun won't help. */
function summaryOf(failures: readonly Failure[], notStarted: number): Error {
  const inOrder = failures.toSorted((one, other) => one.partition.index - other.partition.index);
  const first = inOrder.find(({ error }) => kindOf(error) === 'refused') ?? inOrder[0]!;
  const others = inOrder.filter((each) => each !== first).map(({ partition }) => partition.id);
  const error = first.error instanceof Error ? first.error : new FatalError(messageOf(first.error));
  const more = [
    ...(others.length > 0
      ? [`Also failed: ${others.slice(0, 10).join(', ')}${others.length > 10 ? ` and ${others.length - 10} more` : ''}`]
      : []),
    ...(notStarted > 0 ? [`Not started: ${notStarted} more`] : []),
  ];
  error.message = [`partition ${first.partition.id}: ${messageOf(error).replace(/\.$/, '')}`, ...more].join('. ');
  return error;
}
