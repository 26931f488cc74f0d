import { RecordError } from 'millrace';
import { DecimalSum } from '../columns/decimal-sum.ts';
import type { Kind } from './schema.ts';
import type { Row } from './total.ts';

/** The totals of one type of control record, over the records since the last of them. */
export class RunningTotals {
  readonly kind: Kind;
  #sums: DecimalSum[];

  constructor(kind: Kind, state: readonly string[] = []) {
    this.kind = kind;
    this.#sums = kind.totals.map((_, at) => new DecimalSum(state[at]));
  }

  get state(): string[] {
    return this.#sums.map(String);
  }

  /** Returns whether any of its totals covers the record. */
  add({ index }: Kind, row: Row): boolean {
    const { totals } = this.kind;
    let isCovered = false;
    for (let at = 0; at < totals.length; at++) {
      const { covers, term } = totals[at]!;
      if (covers[index] !== true) continue;
      isCovered = true;
      this.#sums[at]!.add(term ? term(row) : 1);
    }
    return isCovered;
  }

  /** The control record, with each total that it lacks. */
  fill(control: Row): Row {
    const filled = { ...control };
    for (const [at, { column, stated }] of this.kind.totals.entries())
      if (!stated) filled[column] ??= String(this.#expected(at, control));
    return filled;
  }

  /** Throws unless the control record agrees, and starts anew. */
  settle(control: Row): void {
    const faults = this.kind.totals.flatMap(({ column, stated }, at) => {
      const given = stated ? stated(control) : control[column];
      const isEmpty = given === null || given === undefined;
      if (!isEmpty && this.#expected(at, control).add(given, -1).isZero) return [];
      const found = String(this.#expected(at, control));
      return `${column} is ${isEmpty ? 'empty' : String(new DecimalSum(given))}, but the records come to ${found}`;
    });
    this.#sums = this.#sums.map(() => new DecimalSum());
    if (faults.length > 0) throw new RecordError(faults.join('; '));
  }

  #expected(at: number, control: Row): DecimalSum {
    const { start, digits } = this.kind.totals[at]!;
    const expected = new DecimalSum(String(this.#sums[at])).add(start(control));
    return digits ? expected.keep(digits) : expected;
  }
}
