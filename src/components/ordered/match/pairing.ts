import type { Side } from '../entry.ts';
import { type Exact, unitsAt, type Whole, wholeOf } from './exact.ts';
import { type Points, PointTree } from './point-tree.ts';

/** Longer lists lie outside the heap, which V8 lets grow to several times what it holds. Short ones are faster in it. */
const LONGEST_IN_HEAP = 1000;

/** Pairs records that are each other's only candidate: the only one on the other side that is within all tolerances. */
export class Pairing {
  readonly #tolerances: readonly Exact[];
  /** For each tolerance, all records' values, in units of its scale. */
  readonly #axes: (Whole[] | Float64Array)[];
  readonly #scales: number[];
  /** The left records' numbers from the front, and the right ones' from the back. */
  readonly #records: Points;
  #added = 0;
  #lefts = 0;
  #trees: Record<Side, PointTree> | undefined;

  constructor(tolerances: readonly Exact[], size: number) {
    this.#tolerances = tolerances;
    this.#axes = tolerances.map(() => zeros(size, Float64Array));
    this.#scales = tolerances.map(({ scale }) => scale);
    this.#records = zeros(size, Uint32Array);
  }

  /** Records are numbered as they are added. All come before the first question. */
  add(side: Side, values: readonly Exact[]): void {
    const record = this.#added++;
    this.#records[side === 'left' ? this.#lefts++ : this.#records.length - (this.#added - this.#lefts)] = record;
    for (const [axis, value] of values.entries()) {
      const scale = this.#scales[axis]!;
      if (value.scale > scale) {
        this.#scales[axis] = value.scale;
        for (let old = 0; old < record; old++) this.#set(axis, old, { units: BigInt(this.#axes[axis]![old]!), scale });
      }
      this.#set(axis, record, value);
    }
  }

  /** The number of the record's partner, if it has one. */
  partnerOf(record: number, side: Side): number | 'none' | 'ambiguous' {
    const trees = (this.#trees ??= this.#plant());
    const [candidate, another] = trees[side === 'left' ? 'right' : 'left'].near(record, 2);
    if (candidate === undefined) return 'none';
    return another === undefined && trees[side].near(candidate, 2).length === 1 ? candidate : 'ambiguous';
  }

  #set(axis: number, record: number, value: Exact): void {
    const whole = wholeOf(unitsAt(this.#scales[axis]!, value));
    if (typeof whole === 'bigint' && !Array.isArray(this.#axes[axis])) this.#axes[axis] = [...this.#axes[axis]!];
    this.#axes[axis]![record] = whole;
  }

  #plant(): Record<Side, PointTree> {
    const reach = this.#tolerances.map((tolerance, axis) => wholeOf(unitsAt(this.#scales[axis]!, tolerance)));
    return {
      left: new PointTree(this.#axes, reach, this.#records.slice(0, this.#lefts)),
      right: new PointTree(this.#axes, reach, this.#records.slice(this.#lefts)),
    };
  }
}

function zeros<Typed>(length: number, Typed: new (length: number) => Typed): number[] | Typed {
  return length > LONGEST_IN_HEAP ? new Typed(length) : Array<number>(length).fill(0);
}
