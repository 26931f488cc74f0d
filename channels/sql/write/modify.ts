import { FatalError, RecordError } from 'millrace';
import { kindOf, messageOf, show, toJson } from 'millrace/kit';
import { type Dialect, locking, type Session } from '../dialect.ts';
import { equal, list, NOTHING, q, type Statement } from '../statement.ts';
import type { Column, Table } from '../table.ts';
import { isRow, type Row } from '../values.ts';
import { uniqueKeyOf } from './table-writes.ts';
import type { Writes } from './writes.ts';

export interface ModifyRules {
  key: (message: unknown) => unknown;
  change: (row: Row, message: unknown) => unknown;
  version: string | undefined;
}

interface Target {
  message: unknown;
  /** The key as JSON. */
  id: string;
  where: Statement;
  /** What `change` has made of the row, by the row as JSON, so that it is called again only for one that differs. */
  outcomes: Map<string, () => Statement[]>;
}

/** Reads, changes and writes a row for each message of one commit. */
export class Modifications implements Writes {
  readonly checkDeferred: Statement | undefined;
  readonly #dialect: Dialect;
  readonly #table: Table;
  readonly #rules: ModifyRules;
  readonly #version: Column | undefined;
  readonly #targets = new Map<unknown, () => Target>();

  constructor(dialect: Dialect, table: Table, rules: ModifyRules) {
    this.checkDeferred = dialect.checkDeferred?.(table);
    this.#dialect = dialect;
    this.#table = table;
    this.#rules = rules;
    this.#version = rules.version === undefined ? undefined : table.columns.get(rules.version, 'the version');
  }

  /** All writers lock rows in the order of their keys, so they can't deadlock. The messages of one key keep their order. */
  async apply(session: Session, messages: readonly unknown[]): Promise<void> {
    const targets = messages.map((message) => {
      if (!this.#targets.has(message))
        this.#targets.set(
          message,
          settle(() => this.#targetOf(message)),
        );
      return this.#targets.get(message)!();
    });
    for (const target of targets.toSorted((a, b) => Number(a.id > b.id) - Number(a.id < b.id))) {
      // After a conflict the row is locked: that sees the newest version at any isolation level, and can't lose again.
      if (!this.#version || !(await this.#modify(session, target, false))) await this.#modify(session, target, true);
    }
  }

  /** False if the row's version has changed since it was read. */
  async #modify(session: Session, target: Target, locks: boolean): Promise<boolean> {
    const { name, sql: table } = this.#table;
    const lock = locks ? locking(this.#dialect) : NOTHING;
    const { columns, rows } = await session.read(q`SELECT * FROM ${table} WHERE ${target.where} ${lock}`);
    if (!rows[0] && !locks) return false;
    if (!rows[0]) throw new RecordError(`${name} has no row with the key ${target.id}`);
    const row = Object.fromEntries(columns.map((column, at) => [column.name, rows[0]![at]]));
    const seen = toJson(row);
    const outcome = target.outcomes.get(seen) ?? settle(() => this.#changes(row, target.message));
    target.outcomes.set(seen, outcome);
    const changes = outcome();
    if (changes.length === 0) return true;

    const version = this.#version;
    const update = (all: Statement[]): Statement => q`UPDATE ${table} SET ${list(all)} WHERE ${target.where}`;
    const next = version ? [q`${version.sql} = coalesce(${version.sql}, 0) + 1`] : [];
    if (locks) {
      session.send(update([...changes, ...next]));
      return true;
    }
    const unchanged = q`coalesce(${version!.sql}, 0) = ${this.#dialect.bind(row[version!.name] ?? 0, version!)}`;
    const [matched] = await session.run([q`${update([...changes, ...next])} AND ${unchanged}`]);
    return matched! > 0;
  }

  #targetOf(message: unknown): Target {
    const key = call(() => this.#rules.key(message));
    if (!isRow(key) || Object.values(key).some((value) => value === null || value === undefined))
      throw new RecordError(
        `key must give an object with a value for each column of the key, but it gave ${show(key)}`,
      );
    const columns = uniqueKeyOf(this.#table, Object.keys(key), 'modifying');
    const values = Object.values(key).map((value, at) => this.#dialect.bind(value, columns[at]!));
    return { message, id: toJson(key), where: equal(columns, values), outcomes: new Map() };
  }

  #changes(row: Row, message: unknown): Statement[] {
    // An object may be changed in place. One that isn't must be left, as writing it back may respell or round it.
    const before = new Map(Object.values(row).map((value) => [value, contentOf(value)]));
    const changes = call(() => this.#rules.change({ ...row }, message));
    if (changes === undefined) return [];
    if (changes instanceof Promise)
      throw new FatalError('change runs inside a transaction, so it must not be async. Do the waiting in a transform');
    if (!isRow(changes)) throw new RecordError(`change must give an object or undefined, but it gave ${show(changes)}`);
    return Object.entries(changes).flatMap(([field, value]) => {
      const column = this.#table.columns.get(field, 'the field');
      const isSame = value === row[column.name] && Object.is(before.get(value), contentOf(value));
      const isLeft = value === undefined || isSame || column === this.#version || column.filledBy === 'formula';
      return isLeft ? [] : [q`${column.sql} = ${this.#dialect.bind(value, column)}`];
    });
  }
}

function contentOf(value: unknown): unknown {
  return typeof value === 'object' ? toJson(value) : value;
}

/** What a user's function throws makes its message a bad record. */
function call<T>(fn: () => T): T {
  try {
    return fn();
  } catch (error) {
    throw kindOf(error) ? error : new RecordError(messageOf(error));
  }
}

/** Runs the work once. What it returns gives the same result, or throws the same error, each time. */
function settle<T>(work: () => T): () => T {
  try {
    const result = work();
    return () => result;
  } catch (error) {
    return () => {
      throw error;
    };
  }
}
