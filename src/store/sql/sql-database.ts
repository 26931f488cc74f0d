import type { StatementName } from './statements.ts';

export type Value = string | number | readonly string[] | readonly number[];

/** A statement with its values. Its lists are of one length, and not empty. */
export type Step = readonly [statement: StatementName, values: Readonly<Record<string, Value>>];

/** An integer may come as its text. */
export type Row = readonly (string | number | null)[];

export interface Outcome {
  rows: Row[];
  /** How many rows were changed. */
  count: number;
}

/**
 * What may take a transaction back.
 * - `nothing`.
 * - `host`: a power cut that ends the caller too.
 * - `crash`: any crash of the database, even one that the caller outlives.
 */
export type LostBy = 'nothing' | 'host' | 'crash';

/** What the SQL store needs of a database. No call has a transaction wait for the caller, and all class their errors. */
export interface SqlDatabase {
  readonly location: string;
  readonly durable: boolean;
  read(step: Step): Promise<Row[]>;
  /** For a `bounded` statement. */
  readBounded(step: Step): Promise<Row[]>;
  /** One transaction. If `hold` finds no lease, nothing changes, and it throws `RunningElsewhereError`. */
  write(steps: readonly Step[], lostBy: LostBy): Promise<Outcome[]>;
  readonly clock: { now(): number; compareIfDue?(): Promise<void> };
  close(): Promise<void>;
}
