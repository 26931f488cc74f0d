import type { State } from '../../core/store.ts';
import { type Checkpoint, loadCheckpoints } from '../../engine/checkpoint.ts';
import type { FlowRun } from '../../engine/flow-run.ts';
import type { Unit } from '../plan/run-flow.ts';
import type { Meter } from '../plan/step-work.ts';
import { sumTallies, type Tally, tallyOf } from '../summary.ts';
import { asConsolidated } from './consolidation.ts';
import { CONSOLIDATION, type Done, type Index, loadDone, unitOfPartition } from './stored-plan.ts';

/** How far one partition, or the consolidation, has got by the store's word, whoever runs it. */
export class Standing {
  readonly unit: Unit;
  done: Done | undefined;
  atStart: Checkpoint[] = [];
  /** Set while it runs on this thread, which knows sooner than the store is asked. */
  live: FlowRun | undefined;
  readonly #state: State;
  readonly #isConsolidation: boolean;
  #stored: Checkpoint[] = [];
  #loading: Promise<unknown> = Promise.resolve();

  private constructor(state: State, step: Unit, index: Index) {
    this.unit = unitOfPartition(step, index);
    this.#state = state;
    this.#isConsolidation = index === CONSOLIDATION;
  }

  /** With `isNew` it has no state yet, and the store is not asked. */
  static async load(state: State, step: Unit, index: Index, isNew: boolean): Promise<Standing> {
    const standing = new Standing(state, step, index);
    if (!isNew) await standing.refresh();
    standing.atStart = standing.checkpoints;
    return standing;
  }

  get checkpoints(): Checkpoint[] {
    const live = this.live?.checkpoints.now;
    const checkpoints = live?.length ? live : this.#stored;
    return this.#isConsolidation ? asConsolidated(checkpoints) : checkpoints;
  }

  /** Calls take turns, so that an earlier one can't overwrite a later. */
  refresh(): Promise<void> {
    const loaded = this.#loading.then(async () => {
      this.done = await loadDone(this.#state, this.unit);
      this.#stored = await loadCheckpoints(this.#state, this.unit.instance);
    });
    this.#loading = loaded.catch(() => {});
    return loaded;
  }
}

/** A step's counts: the sum of its partitions', and of what consolidating has done with their rows. */
export function meterOfAll(partitions: readonly Standing[], consolidation: Standing): Meter {
  const all = [...partitions, consolidation];
  const sumOf = (earlier: (each: Standing) => Checkpoint[]): Tally =>
    sumTallies(all.map((each) => ['', tallyOf(each.checkpoints, earlier(each))]));
  function fractionOf(of: (partition: Standing) => Checkpoint[]): number | undefined {
    const marks = partitions.map((each) => of(each).flatMap(({ source }) => source ?? []));
    if (marks.flat().length === 0 || marks.flat().some(({ fraction }) => fraction === undefined)) return undefined;
    const means = marks.map((own) => own.reduce((sum, { fraction }) => sum + fraction! / own.length, 0));
    return means.reduce((sum, each) => sum + each, 0) / partitions.length;
  }
  const fractionAtStart = fractionOf((each) => each.atStart) ?? 0;
  return {
    totals: () => sumOf(() => []),
    progress: () => ({
      ...sumOf(({ atStart }) => atStart),
      fraction: fractionOf(({ checkpoints }) => checkpoints),
      fractionAtStart,
      queues: partitions.flatMap(({ live }) => live?.queues ?? []),
    }),
  };
}
