import type { Ledger } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';
import { entriesIn, sortable } from '../../core/keyspace.ts';
import { type Merge, Merger, type Positions } from './merger.ts';
import { planMerge } from './plan-merge.ts';
import { type Run, RunWriter, WAITING } from './run.ts';
import { MOST_RUNS, type Sizes } from './sizes.ts';
import type { Turn } from './turn.ts';

/** What a pattern makes of all its inputs' lines, in the order of their keys. */
export interface Combiner {
  /** Works until the turn is over, and stores how far it is. True when all is done, and none of its state is left. */
  fill(lines: Merger, turn: Turn): Promise<boolean>;
}

/** How many merges have been started. It stays, to tell that the scan has begun. */
export const MERGES = 'merges';
const MERGE = `${HELD}merge`;
const PROGRESS = `${HELD}progress`;

interface Progress {
  positions: Positions;
  /** The run that is being written. The last merge has none: its lines go to the combiner. */
  into: Run | undefined;
}

/** Merges the stored runs into longer ones until one merge can take them all, and gives that one to the combiner. */
export class SortedScan {
  readonly #state: StageState;
  readonly #sizes: Sizes;
  readonly #combiner: Combiner;
  #current: { merger: Merger; into: Run | undefined } | undefined;

  constructor(state: StageState, sizes: Sizes, combiner: Combiner) {
    this.#state = state;
    this.#sizes = sizes;
    this.#combiner = combiner;
  }

  /** True when all has been given out. */
  async fill(turn: Turn): Promise<boolean> {
    const { ledger } = turn;
    const { merger, into } = (this.#current ??= await this.#open(ledger));
    const isDone = await (into ? this.#copy(merger, into, turn) : this.#combiner.fill(merger, turn));
    if (!isDone) {
      this.#state.set(ledger, PROGRESS, { positions: merger.positions, into } satisfies Progress);
      return false;
    }
    if (into) this.#state.set(ledger, WAITING + into.id, into);
    this.#state.delete(ledger, MERGE);
    this.#state.delete(ledger, PROGRESS);
    this.#current = undefined;
    return !into;
  }

  async #open(ledger: Ledger): Promise<{ merger: Merger; into: Run | undefined }> {
    const stored = (await this.#state.get([MERGE, PROGRESS])) as [Merge, Progress] | [undefined, undefined];
    const [merge, { positions, into }] = stored[0] ? stored : await this.#start(ledger);
    return { merger: await Merger.open(this.#state, merge, positions), into };
  }

  async #start(ledger: Ledger): Promise<[Merge, Progress]> {
    const waiting: Run[] = [];
    for await (const { value } of entriesIn<Run>(this.#state, WAITING, MOST_RUNS))
      if (waiting.push(value) > 2 * (this.#sizes.merge / this.#sizes.block + 1)) break;
    const { isLast, ...merge } = planMerge(waiting, this.#sizes);
    const [number = 0] = await this.#state.get<number>([MERGES]);
    for (const { id } of merge.runs) this.#state.delete(ledger, WAITING + id);
    this.#state.set(ledger, MERGES, number + 1);
    this.#state.set(ledger, MERGE, merge);
    // An input's runs have ids that start with a digit, so merged ones wait behind them.
    const into = isLast ? undefined : { id: `m/${sortable(number)}`, rank: merge.runs[0]!.rank, blocks: 0, longest: 0 };
    return [merge, { positions: [], into }];
  }

  async #copy(lines: Merger, into: Run, turn: Turn): Promise<boolean> {
    const writer = new RunWriter(this.#state, turn.ledger, into, this.#sizes.block);
    while (lines.line !== undefined && !turn.isOver) {
      writer.text(lines.line);
      writer.endLine();
      turn.spend(lines.line);
      const loading = lines.next(turn.ledger);
      if (loading) await loading;
    }
    writer.flush();
    return lines.line === undefined;
  }
}
