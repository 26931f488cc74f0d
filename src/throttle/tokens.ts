/** So many tokens that are free from that time on. */
export type Run = [freeAt: number, count: number];

/** When a holder's pace will let it use more tokens. */
export interface Turns {
  first: number;
  spacing: number;
}

/**
 * A limit of n in a window is n tokens, each of which is free again one window after it was spent. Whoever holds a token
 * knows when that is, so the limit holds however the tokens are shared out.
 */
export class Tokens {
  /** Earliest first. */
  readonly runs: Run[];
  #size: number;

  constructor(runs: Run[] = []) {
    this.runs = runs;
    this.#size = runs.reduce((sum, [, count]) => sum + count, 0);
  }

  get size(): number {
    return this.#size;
  }

  /** How many are not yet free at that time. */
  sizeAfter(time: number): number {
    return this.runs.reduce((sum, [freeAt, count]) => sum + (freeAt > time ? count : 0), 0);
  }

  /** When that many are free. */
  due(count: number): number {
    let left = count;
    for (const [freeAt, some] of this.runs) if ((left -= some) <= 0) return freeAt;
    return count === 0 ? -Infinity : Infinity;
  }

  add(freeAt: number, count: number): void {
    if (count <= 0) return;
    const before = this.runs.findLastIndex(([at]) => at <= freeAt);
    const run = this.runs[before];
    if (run?.[0] === freeAt) run[1] += count;
    else this.runs.splice(before + 1, 0, [freeAt, count]);
    this.#size += count;
  }

  /** Takes out one for each turn, as far as they are free by `time`: the last that is free by the turn, or else the first. */
  takeFor(most: number, time: number, { first, spacing }: Turns): Run[] {
    const taken: Run[] = [];
    for (let turn = first; taken.length < most && this.runs[0] && this.runs[0][0] <= time;) {
      const by = Math.min(turn, time);
      const index = Math.max(
        0,
        this.runs.findLastIndex(([at]) => at <= by),
      );
      const run = this.runs[index]!;
      taken.push([run[0], 1]);
      this.#size--;
      if (--run[1] === 0) this.runs.splice(index, 1);
      turn = Math.max(turn, run[0]) + spacing;
    }
    return taken;
  }

  /** Takes out the earliest: at most `most`, and only those that are free by `time`. */
  take(most: number, time: number = Infinity): Run[] {
    const taken: Run[] = [];
    for (let left = most; left > 0 && this.runs[0] && this.runs[0][0] <= time;) {
      const first = this.runs[0];
      const count = Math.min(left, first[1]);
      taken.push([first[0], count]);
      left -= count;
      this.#size -= count;
      if ((first[1] -= count) === 0) this.runs.shift();
    }
    return taken;
  }
}
