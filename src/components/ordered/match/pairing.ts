import type { Side } from '../entry.ts';
import { type Exact, sumOf, unitsAt, type Whole, wholeOf } from './exact.ts';
import { PointTree } from './point-tree.ts';

type Candidates = number | 'none' | 'several';

/** Pairs records that are each other's only candidate: the only one on the other side that is within all tolerances. */
export class Pairing {
  readonly #tolerances: readonly Exact[];
  /** For each tolerance, all records' values, in units of its scale. */
  readonly #axes: Whole[][];
  readonly #scales: number[];
  readonly #points: Record<Side, number[]> = { left: [], right: [] };
  #trees: Record<Side, PointTree> | undefined;
  #reach: Whole[] = [];

  constructor(tolerances: readonly Exact[]) {
    this.#tolerances = tolerances;
    this.#axes = tolerances.map(() => []);
    this.#scales = tolerances.map(({ scale }) => scale);
  }

  /** Records are numbered as they are added. All come before the first question. */
  add(side: Side, values: readonly Exact[]): void {
    this.#points[side].push(this.#axes[0]!.length);
    for (let axis = 0; axis < values.length; axis++) {
      const value = values[axis]!;
      const scale = this.#scales[axis]!;
      if (value.scale > scale) {
        const rescale = (old: Whole): Whole => wholeOf(unitsAt(value.scale, { units: BigInt(old), scale }));
        this.#axes[axis] = this.#axes[axis]!.map(rescale);
        this.#scales[axis] = value.scale;
      }
      this.#axes[axis]!.push(wholeOf(unitsAt(this.#scales[axis]!, value)));
    }
  }

  /** The number of the record's partner, if it has one. */
  partnerOf(record: number, side: Side): number | 'none' | 'ambiguous' {
    const candidate = this.#candidatesOf(record, side === 'left' ? 'right' : 'left');
    if (candidate === 'none') return candidate;
    return candidate !== 'several' && this.#candidatesOf(candidate, side) === record ? candidate : 'ambiguous';
  }

  #candidatesOf(record: number, among: Side): Candidates {
    const trees = (this.#trees ??= this.#plant());
    const low = this.#axes.map((values, axis) => sumOf(values[record]!, -this.#reach[axis]!));
    const high = this.#axes.map((values, axis) => sumOf(values[record]!, this.#reach[axis]!));
    const found = trees[among].find({ low, high }, 2);
    return found.length > 1 ? 'several' : (found[0] ?? 'none');
  }

  #plant(): Record<Side, PointTree> {
    this.#reach = this.#tolerances.map((tolerance, axis) => wholeOf(unitsAt(this.#scales[axis]!, tolerance)));
    return { left: new PointTree(this.#axes, this.#points.left), right: new PointTree(this.#axes, this.#points.right) };
  }
}
