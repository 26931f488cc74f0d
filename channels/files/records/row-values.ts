import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { Row } from './total.ts';

/** Takes rows apart into the values of some columns. A field with no column would be lost, so it is refused. */
export class RowValues {
  readonly #names: readonly string[];
  readonly #known: ReadonlySet<string>;
  readonly #isTagged: boolean;
  readonly #values: unknown[];

  constructor(columns: readonly { name: string }[], isTagged: boolean) {
    this.#names = columns.map(({ name }) => name);
    this.#known = new Set(isTagged ? ['type', ...this.#names] : this.#names);
    this.#isTagged = isTagged;
    this.#values = this.#names.map(() => undefined);
  }

  /** Valid until the next call. */
  of(row: unknown): readonly unknown[] {
    const names = this.#names;
    if (Array.isArray(row) && (names.length === 0 || row.length === names.length)) return row;
    if (typeof row !== 'object' || row === null || Array.isArray(row))
      throw new RecordError(
        `a row must be an object, or an array with a value for each column, but it is ${show(row)}`,
      );
    const values = this.#values;
    let count = 0;
    for (const name in row) {
      if (name === names[count]) values[count++] = (row as Row)[name];
      else if (name !== 'type' || !this.#isTagged) return this.#byName(row as Row);
    }
    return count === names.length ? values : this.#byName(row as Row);
  }

  #byName(row: Row): unknown[] {
    const unknown = Object.keys(row).find((name) => !this.#known.has(name));
    if (unknown !== undefined) {
      throw new RecordError(
        `the field ${show(unknown)} has no column in the file, which has ${show(this.#names)}. Declare all columns with the option columns`,
      );
    }
    return this.#names.map((name) => (Object.hasOwn(row, name) ? row[name] : undefined));
  }
}
