/** SQL in which values are kept apart from the text. `values[i]` stands between `parts[i]` and `parts[i + 1]`. */
export class Statement {
  readonly parts: readonly string[];
  readonly values: readonly unknown[];

  constructor(parts: readonly string[], values: readonly unknown[]) {
    this.parts = parts;
    this.values = values;
  }

  /** For a statement whose values are indexes: the same text, with the values that are at `first + index`. */
  with(values: readonly unknown[], first: number = 0): Statement {
    return new Statement(
      this.parts,
      this.values.map((index) => values[first + (index as number)]),
    );
  }

  toString(): string {
    return this.parts.join('?');
  }
}

/** Text that is SQL already. */
export function raw(text: string): Statement {
  return new Statement([text], []);
}

export const NOTHING = raw('');

/** Builds a statement. What is put in is a value, unless it is a statement itself. */
export function q(texts: readonly string[], ...inserts: unknown[]): Statement {
  return compose(texts, inserts);
}

export function list(items: readonly unknown[], separator: string = ', '): Statement {
  return items.length === 0 ? NOTHING : compose(['', ...items.slice(1).map(() => separator), ''], items);
}

export function namesOf(columns: readonly { sql: Statement }[]): Statement {
  return list(columns.map(({ sql }) => sql));
}

/** Holds where each column has its value. */
export function equal(columns: readonly { sql: Statement }[], values: readonly unknown[]): Statement {
  return list(
    columns.map(({ sql }, at) => q`${sql} = ${values[at]}`),
    ' AND ',
  );
}

/** Conditions that together hold for the rows with these keys. None has more values than a database takes. */
export function* matching(columns: readonly { sql: Statement }[], keys: readonly unknown[][]): Generator<Statement> {
  const [only, ...others] = columns;
  const step = others.length === 0 ? 1000 : 100;
  for (let start = 0; start < keys.length; start += step) {
    const some = keys.slice(start, start + step);
    const terms = some.map((key) => (others.length === 0 ? key[0] : equal(columns, key)));
    yield others.length === 0 ? q`${only!.sql} IN (${list(terms)})` : q`(${list(terms, ' OR ')})`;
  }
}

const AROUND_VALUE = ['', ''];

function compose(texts: readonly string[], inserts: readonly unknown[]): Statement {
  const parts: string[] = [];
  const values: unknown[] = [];
  let text = texts[0]!;
  for (let index = 0; index < inserts.length; index++) {
    const insert = inserts[index];
    const inner = insert instanceof Statement ? insert : new Statement(AROUND_VALUE, [insert]);
    text += inner.parts[0]!;
    for (let at = 0; at < inner.values.length; at++) {
      parts.push(text);
      values.push(inner.values[at]);
      text = inner.parts[at + 1]!;
    }
    text += texts[index + 1]!;
  }
  parts.push(text);
  return new Statement(parts, values);
}
