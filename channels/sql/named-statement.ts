import { RecordError, RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import type { Dialect } from './dialect.ts';
import { Statement } from './statement.ts';
import { looseColumn } from './table.ts';

/** SQL of a user's, in which `:name` stands for a value. */
export class NamedStatement {
  readonly #dialect: Dialect;
  readonly #parts: string[] = [];
  readonly #names: string[] = [];

  constructor(dialect: Dialect, given: string) {
    this.#dialect = dialect;
    const text = given.replace(/;\s*$/, '');
    const tokens = new RegExp(
      String.raw`${dialect.quoted.source}|/\*[^]*?\*/|::|;|(?<![\p{L}\d_]):(?<name>[\p{L}_][\p{L}\d_]*)`,
      'gu',
    );
    let start = 0;
    for (const { 0: token, index, groups } of text.matchAll(tokens)) {
      if (token === ';') throw new RefusedError(`give one SQL statement at a time, but ${show(given)} has several`);
      if (groups?.name === undefined) continue;
      this.#parts.push(text.slice(start, index));
      this.#names.push(groups.name);
      start = index + token.length;
    }
    // It may end in a comment.
    this.#parts.push(`${text.slice(start)}\n`);
  }

  /** Throws `RecordError` if a value is missing or can't be stored. */
  with(fields: Readonly<Record<string, unknown>>): Statement {
    const values = this.#names.map((name) => {
      const value = Object.hasOwn(fields, name) ? fields[name] : undefined;
      if (value === undefined) throw new RecordError(`the SQL names :${name}, but there is no value of that name`);
      return this.#dialect.bind(value, looseColumn(name, this.#dialect));
    });
    return new Statement(this.#parts, values);
  }
}
