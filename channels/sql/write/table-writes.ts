import { FatalError, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { type Batch, type Dialect, locking, type Session, type Sifted } from '../dialect.ts';
import { equal, list, matching, NOTHING, q, type Statement } from '../statement.ts';
import { type Column, isIndexOn, isUnique, type Table } from '../table.ts';
import { Batches } from './batches.ts';
import { type RowFitting, rowFitter } from './fit-rows.ts';
import { pick, roundsOf } from './rounds.ts';
import type { Inserts, Writes } from './writes.ts';

export type Mode = 'insert' | 'upsert' | 'update' | 'delete' | 'replace';

export interface WriteRules extends RowFitting {
  mode: Mode;
  key: string[];
  newerBy: string | undefined;
  missing: 'fail' | 'ignore';
}

export function uniqueKeyOf(table: Table, names: readonly string[], neededBy: string): Column[] {
  const key = names.map((name) => table.columns.get(name, 'the key'));
  if (isUnique(table, key)) return key;
  throw new FatalError(
    `${neededBy} ${table.name} needs a primary key or a unique index on ${names.join(', ')}, but there is none`,
  );
}

/** Inserts, upserts, updates or deletes a table's rows. The result is that of writing them one by one, in their order. */
export class TableWrites implements Writes {
  readonly inserts: Inserts | undefined;
  readonly isBulk: boolean;
  readonly checkDeferred: Statement | undefined;
  readonly #dialect: Dialect;
  readonly #table: Table;
  readonly #rules: WriteRules;
  readonly #key: Column[];
  readonly #newerBy: Column | undefined;
  readonly #batches: Batches;
  readonly #fit: ((row: unknown) => unknown) | undefined;

  constructor(dialect: Dialect, table: Table, rules: WriteRules) {
    const { mode, key, newerBy } = rules;
    this.#dialect = dialect;
    this.#table = table;
    this.#rules = rules;
    this.#key =
      mode === 'upsert'
        ? uniqueKeyOf(table, key, 'an upsert into')
        : key.map((name) => table.columns.get(name, 'the key'));
    this.#newerBy = newerBy === undefined ? undefined : table.columns.get(newerBy, 'newerBy');
    const needed = new Map(this.#key.map((column) => [column, 'the key']));
    if (this.#newerBy) needed.set(this.#newerBy, 'the version');
    const onlyInserts = mode === 'insert' || mode === 'replace';
    this.inserts = onlyInserts ? { table, batchesOf: (rows) => this.#batchesOf(rows) } : undefined;
    this.#batches = new Batches(dialect, table, { needed, onlyInserts });
    this.#fit = rowFitter(dialect, table, rules, mode === 'delete' ? [...needed.keys()] : undefined);
    this.isBulk = mode !== 'update' && mode !== 'delete';
    this.checkDeferred = dialect.checkDeferred?.(table);
  }

  async apply(session: Session, rows: readonly unknown[]): Promise<void> {
    const { mode } = this.#rules;
    for (const batch of this.#batchesOf(rows)) {
      if (mode === 'upsert') await this.#upsert(session, batch);
      else if (mode === 'update') await this.#update(session, batch);
      else if (mode === 'delete') this.#delete(session, batch);
      else session.insert(this.#table, batch);
    }
  }

  sift(session: Session, rows: readonly unknown[]): Promise<Sifted[] | undefined> | undefined {
    return session.sift && this.isBulk ? this.#sift(session, rows) : undefined;
  }

  async #sift(session: Session, rows: readonly unknown[]): Promise<Sifted[] | undefined> {
    const isUpsert = this.#rules.mode === 'upsert';
    const all: Sifted[] = [];
    let first = 0;
    for (const batch of this.#batchesOf(rows)) {
      if (isUpsert && !this.#canUpsert(batch.columns)) return undefined;
      const sifted = await session.sift!(this.#table, batch, isUpsert ? this.#onConflict(batch) : undefined);
      if (!sifted) return undefined;
      for (const { index, error } of sifted) all.push({ index: first + index, error });
      first += batch.count;
    }
    return all;
  }

  #onConflict({ columns }: Batch): Statement {
    return this.#dialect.onConflict(this.#key, this.#updated(columns), this.#newerBy);
  }

  *#batchesOf(rows: readonly unknown[]): Generator<Batch> {
    if (!this.#fit) return yield* this.#batches.of(rows);
    for (const batch of this.#batches.of(rows.map(this.#fit))) yield { ...batch, fields: undefined };
  }

  async #upsert(session: Session, batch: Batch): Promise<void> {
    const { columns } = batch;
    const rounds = (): Batch[] => roundsOf(batch, this.#keyAt(batch), this.#newerBy !== undefined);
    if (this.#canUpsert(columns)) {
      const onConflict = this.#onConflict(batch);
      for (const round of this.#dialect.upserts.twice ? [batch] : rounds())
        session.insert(this.#table, round, onConflict);
      return;
    }
    for (const round of rounds()) {
      const absent = await this.#updateThose(session, round);
      if (absent.length > 0) session.insert(this.#table, pick(round, absent));
    }
  }

  /** A database's own upsert first tries an insert, which needs each required or checked column, and may hit another index. */
  #canUpsert(given: Column[]): boolean {
    const { columns, uniqueIndexes, checked } = this.#table;
    const isAbsent = (column: Column): boolean => !given.includes(column);
    if (columns.all.some((column) => column.notNull && column.filledBy === 'null' && isAbsent(column))) return false;
    if (checked.some(isAbsent)) return false;
    return (
      !this.#dialect.upserts.byAnyIndex ||
      uniqueIndexes.every(
        (index) =>
          isIndexOn(index, this.#key) || index.columns.some((each) => each.filledBy === 'counter' && isAbsent(each)),
      )
    );
  }

  async #update(session: Session, batch: Batch): Promise<void> {
    const [absent] = await this.#updateThose(session, batch);
    if (absent === undefined || this.#rules.missing === 'ignore') return;
    const { values } = pick(batch, [absent]);
    const key = this.#keyAt(batch).map((at) => `${batch.columns[at]!.name} ${show(values[at])}`);
    throw new RecordError(`${this.#table.name} has no row with ${key.join(' and ')} to update`);
  }

  /** Updates the rows that are there, and returns where in the batch the others are. */
  async #updateThose(session: Session, batch: Batch): Promise<number[]> {
    const { sql: table, maySkipUpdates } = this.#table;
    const version = this.#newerBy;
    const changes = this.#updated(batch.columns).map((column) => q`${column.sql} = ${batch.columns.indexOf(column)}`);
    const hasKey = equal(this.#key, this.#keyAt(batch));
    const update = q`UPDATE ${table} SET ${list(changes)} WHERE ${hasKey} ${this.#ifNewer(batch)}`;
    // A locking read sees what has committed, whatever the isolation level.
    const lock = locking(this.#dialect);
    const find = (where: Statement): Statement => q`SELECT 1 FROM ${table} WHERE ${where} ${lock}`;
    const forRow = (statement: Statement, row: number): Statement =>
      statement.with(batch.values, row * batch.columns.length);
    const unmatched = async (statement: Statement, rows: number[]): Promise<number[]> => {
      const matched = await session.run(rows.map((row) => forRow(statement, row)));
      return rows.filter((_, index) => matched[index] === 0);
    };
    const all = Array.from({ length: batch.count }, (_, row) => row);
    if (changes.length === 0) return unmatched(find(hasKey), all);
    if (maySkipUpdates) {
      const absent = new Set(await unmatched(find(hasKey), all));
      for (const row of all) if (!absent.has(row)) session.send(forRow(update, row));
      return [...absent];
    }
    const left = await unmatched(update, all);
    if (!version) return left;
    // An older row that has come since the update counts as absent, so that the new version is not dropped for it.
    return unmatched(find(q`${hasKey} AND ${version.sql} > ${batch.columns.indexOf(version)}`), left);
  }

  #delete(session: Session, batch: Batch): void {
    const { columns, values, count } = batch;
    const keyAt = this.#keyAt(batch);
    const remove = (where: Statement): Statement => q`DELETE FROM ${this.#table.sql} WHERE ${where}`;
    if (this.#newerBy) {
      const statement = remove(q`${equal(this.#key, keyAt)} ${this.#ifNewer(batch)}`);
      for (let row = 0; row < count; row++) session.send(statement.with(values, row * columns.length));
    } else {
      const keys = Array.from({ length: count }, (_, row) => keyAt.map((at) => values[row * columns.length + at]));
      for (const rows of matching(this.#key, keys)) session.send(remove(rows));
    }
  }

  #ifNewer({ columns }: Batch): Statement {
    const version = this.#newerBy;
    return version ? q`AND (${version.sql} IS NULL OR ${version.sql} <= ${columns.indexOf(version)})` : NOTHING;
  }

  #keyAt({ columns }: Batch): number[] {
    return this.#key.map((column) => columns.indexOf(column));
  }

  #updated(columns: Column[]): Column[] {
    return columns.filter((column) => !this.#key.includes(column));
  }
}
