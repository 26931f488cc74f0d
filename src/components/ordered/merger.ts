import type { Ledger } from '../../core/chunk.ts';
import type { StageState } from '../../core/component.ts';
import { slices } from '../../core/slices.ts';
import { RunCursor } from './run-cursor.ts';
import type { Run } from './run.ts';

/** The runs of one merge, by rank. */
export interface Merge {
  readonly runs: readonly Run[];
  readonly blocksAtOnce: number;
}

/** Each run's block and offset, in turn. */
export type Positions = readonly number[];

/** How many runs are asked for their blocks at the same time. */
const LOADS_AT_ONCE = 32;

/** The lines of several runs in one order, by a tournament tree. Of equal keys, the earlier run's comes first. */
export class Merger {
  /** The lowest line that has not been passed. */
  line: string | undefined;
  readonly #cursors: RunCursor[];
  /** The winner at 0, and the loser of each match at its node. Run i is the leaf `length + i`. */
  readonly #tree: Int32Array;

  private constructor(cursors: RunCursor[]) {
    this.#cursors = cursors;
    this.#tree = new Int32Array(cursors.length);
    if (cursors.length > 0) this.#crown(this.#play(1));
  }

  static async open(state: StageState, { runs, blocksAtOnce }: Merge, positions: Positions): Promise<Merger> {
    const cursors = runs.map(
      (run, index) => new RunCursor(state, run, blocksAtOnce, positions[2 * index] ?? 0, positions[2 * index + 1] ?? 0),
    );
    for (const some of slices(cursors, LOADS_AT_ONCE)) await Promise.all(some.map((cursor) => cursor.load()));
    return new Merger(cursors);
  }

  get positions(): Positions {
    const positions: number[] = [];
    for (const { block, offset } of this.#cursors) positions.push(block, offset);
    return positions;
  }

  /** Passes the line. Only when a block has to be read is there a promise to wait for. */
  next(ledger: Ledger): Promise<void> | undefined {
    const cursor = this.#cursors[this.#tree[0]!]!;
    if (!cursor.advance()) return cursor.moveOn(ledger).then(() => this.#replay());
    this.#replay();
    return undefined;
  }

  #play(node: number): number {
    if (node >= this.#tree.length) return node - this.#tree.length;
    const [one, other] = [this.#play(2 * node), this.#play(2 * node + 1)];
    const [winner, loser] = this.#beats(one, other) ? [one, other] : [other, one];
    this.#tree[node] = loser;
    return winner;
  }

  #replay(): void {
    const tree = this.#tree;
    let winner = tree[0]!;
    for (let node = (tree.length + winner) >> 1; node > 0; node >>= 1) {
      const rival = tree[node]!;
      if (!this.#beats(rival, winner)) continue;
      tree[node] = winner;
      winner = rival;
    }
    this.#crown(winner);
  }

  #crown(winner: number): void {
    const cursor = this.#cursors[winner]!;
    this.#tree[0] = winner;
    this.line = cursor.isDone ? undefined : cursor.line;
  }

  #beats(one: number, other: number): boolean {
    return (this.#cursors[one]!.compare(this.#cursors[other]!) || one - other) < 0;
  }
}
