import { sumOf, type Whole } from './exact.ts';

const LEAF_SIZE = 64;

export type Points = number[] | Uint32Array;

/** Both ends count, on each axis. */
interface Box {
  readonly low: readonly Whole[];
  readonly high: readonly Whole[];
}

/** The points from `start` to `end` in the tree's order. Only one that is too large for a leaf has a box. */
interface Node {
  readonly start: number;
  readonly end: number;
  readonly box?: Box;
  readonly children?: readonly Node[];
}

/** A k-d tree. It finds the first few points near another without looking at all, however many lie around it. */
export class PointTree {
  readonly #axes: readonly ArrayLike<Whole>[];
  readonly #reach: readonly Whole[];
  readonly #points: Points;
  readonly #root: Node;

  /** A point is an index into each of the axes. The list of points is the tree's to reorder. */
  constructor(axes: readonly ArrayLike<Whole>[], reach: readonly Whole[], points: Points) {
    this.#reach = reach;
    this.#axes = axes;
    this.#points = points;
    this.#root = this.#build(0, points.length);
  }

  /** Up to `most` of its points that are within reach of `centre` on each axis. */
  near(centre: number, most: number): number[] {
    const box = {
      low: this.#axes.map((values, axis) => sumOf(values[centre]!, -this.#reach[axis]!)),
      high: this.#axes.map((values, axis) => sumOf(values[centre]!, this.#reach[axis]!)),
    };
    const found: number[] = [];
    this.#search(this.#root, box, most, found);
    return found;
  }

  #search({ start, end, box, children }: Node, wanted: Box, most: number, found: number[]): void {
    if (box?.low.some((low, axis) => low > wanted.high[axis]! || box.high[axis]! < wanted.low[axis]!)) return;
    if (children) {
      for (const child of children) if (found.length < most) this.#search(child, wanted, most, found);
      return;
    }
    for (let at = start; at < end && found.length < most; at++)
      if (this.#isIn(wanted, this.#points[at]!)) found.push(this.#points[at]!);
  }

  #isIn({ low, high }: Box, point: number): boolean {
    for (let axis = 0; axis < low.length; axis++) {
      const value = this.#axes[axis]![point]!;
      if (value < low[axis]! || value > high[axis]!) return false;
    }
    return true;
  }

  #build(start: number, end: number): Node {
    if (end - start <= LEAF_SIZE) return { start, end };
    const box = this.#boxOf(start, end);
    // A cut helps most on the axis of which a search covers least.
    const widths = box.low.map((low, axis) => this.#widthOf(low, box.high[axis]!, axis));
    const widest = Math.max(...widths);
    // The points are all the same, so a search takes the first few or none.
    if (widest === 0) return { start, end, box };
    const [below, above] = this.#partition(this.#axes[widths.indexOf(widest)]!, start, end);
    const cuts = [start, below, above, end];
    const children = [0, 1, 2].map((part) => this.#build(cuts[part]!, cuts[part + 1]!));
    return { start, end, box, children };
  }

  /** In reaches. Only that it is 0 for no width need be exact. */
  #widthOf(low: Whole, high: Whole, axis: number): number {
    return low < high ? Number(sumOf(high, -low)) / (Number(this.#reach[axis]) + 1) || 1 : 0;
  }

  #boxOf(start: number, end: number): Box {
    const low = this.#axes.map((values) => values[this.#points[start]!]!);
    const high = [...low];
    for (const [axis, values] of this.#axes.entries()) {
      for (let at = start; at < end; at++) {
        const value = values[this.#points[at]!]!;
        if (value < low[axis]!) low[axis] = value;
        else if (value > high[axis]!) high[axis] = value;
      }
    }
    return { low, high };
  }

  /** Gives where the points that equal the pivot start and end. Chance decides the tree's shape, but no result. */
  #partition(values: ArrayLike<Whole>, start: number, end: number): [number, number] {
    const points = this.#points;
    const pivot = values[points[start + Math.floor(Math.random() * (end - start))]!]!;
    let below = start;
    let above = end;
    for (let at = start; at < above;) {
      const point = points[at]!;
      const to = values[point]! < pivot ? below++ : values[point]! > pivot ? --above : at;
      points[at] = points[to]!;
      points[to] = point;
      if (to < above) at++;
    }
    return [below, above];
  }
}
