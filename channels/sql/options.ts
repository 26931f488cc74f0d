import { type Duration, RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type ClaimOptions } from '../database/claim-reader.ts';
import { type LookBackOptions, lookBackOptions } from '../database/look-back.ts';
import { combined, KEYED_MODES, targetOptions } from '../database/target-options.ts';

/** Any name, if the rows' type is not given. */
export type FieldOf<T> = NoInfer<unknown extends T ? string : keyof T & string>;

export interface SqlOptions {
  /** How many connections all channels with this URL may have. Default 10. The first that connects sets it. */
  poolSize?: number;
  /** For the transactions that write. Default: the database's. */
  isolation?: 'read committed' | 'repeatable read' | 'serializable';
  /** How long a statement may wait for a lock (default `10s`), and run (default: the database's). Then it is an outage. */
  lockTimeout?: Duration;
  statementTimeout?: Duration;
  /** How long connections stay open for the next execution in this process. Default: they close with the job. */
  keepOpen?: Duration;
}

export interface Incremental<T> {
  /** Reads rows in the order of this column, whose values must be given out in rising order. */
  by: FieldOf<T>;
  /** How late a row may commit behind a poll's cursor. */
  lookBack?: LookBackOptions;
}

export interface TableOptions<T> {
  /** `poll` needs this or `claim`. */
  incremental?: Incremental<T>;
  /** Reads the rows whose status is ready, and marks them as done. Several pollers can share a table this way. */
  claim?: ClaimOptions<FieldOf<T>>;
  /** What `upsert`, `update` and `delete` match, the primary key of a created table, and what tells a view's rows apart. */
  key?: FieldOf<T>[];
  /** Default `insert`. `replace` swaps all rows, or those in `scope`, in one transaction. */
  mode?: 'insert' | 'upsert' | 'update' | 'delete' | 'replace';
  /** A stored row that has a higher value in this column is left alone. */
  newerBy?: FieldOf<T>;
  /** What `update` does with a row whose key is not there. Default `fail`, which makes it a bad record. */
  missing?: 'fail' | 'ignore';
  /** What becomes of a field that has no column. Default `fail`. `into` names a JSON column that keeps such fields. */
  unknownFields?: 'fail' | 'ignore' | { into: string };
  /** Creates the table if it isn't there, from the source's columns or the first rows. */
  create?: boolean;
  /** Shows no row until the job completes, and then all. */
  atomic?: boolean;
  /** For `replace`: the value, or a list of the values, that the rows have in each of these columns. */
  scope?: Record<string, unknown>;
  /** Lets `replace` delete rows even if the input has none. */
  allowEmpty?: boolean;
}

export interface QueryOptions<T> {
  /** The columns that tell the query's rows apart. */
  key: FieldOf<T>[];
  /** A value for each `:name` in the query. */
  params?: Record<string, unknown>;
  incremental?: Incremental<T>;
  /** Names it in messages. With a name, a job may go on from its cursor after the query has been edited. */
  name?: string;
}

export interface ModifyOptions<Row, Message> {
  /** The row that a message is about, by columns that have a unique index. */
  key: (message: Message) => Partial<Row>;
  /** The fields to set, or undefined to leave the row alone. It is called again if the row has changed meanwhile. */
  change: (row: Row, message: Message) => Partial<Row> | undefined;
  /** A whole-number column that each change raises. Without it, rows are read with FOR UPDATE. */
  version?: FieldOf<Row>;
}

const { object, optional, withDefault, text } = option;
const incremental = optional(object({ by: text, lookBack: lookBackOptions }));

export const sqlOptions = object({
  poolSize: withDefault(option.wholeNumber(1), 10),
  isolation: optional(option.oneOf('read committed', 'repeatable read', 'serializable')),
  lockTimeout: withDefault(option.positiveDuration, '10s'),
  statementTimeout: optional(option.positiveDuration),
  keepOpen: optional(option.positiveDuration),
});

const tableShape = object({
  incremental,
  ...targetOptions,
  key: withDefault(option.listOf(text), []),
  newerBy: optional(text),
  unknownFields: (value: unknown, label: string) =>
    typeof value === 'object'
      ? object({ into: text })(value, label)
      : option.oneOf('fail', 'ignore')(value ?? 'fail', label),
});

export type TableSettings = ReturnType<typeof tableShape>;

export function tableOptions(value: unknown, label: string): TableSettings {
  const settings = combined(tableShape(value, label), value, label);
  if (!KEYED_MODES.includes(settings.mode) || settings.key.length > 0) return settings;
  throw new RefusedError(`${label}: mode '${settings.mode}' needs a key, such as key: ['id']`);
}

export const queryOptions = object({
  key: (value: unknown, label: string) => {
    if (Array.isArray(value) && value.length > 0) return option.listOf(text)(value, label);
    throw new RefusedError(`${label} must name the columns that tell the query's rows apart, such as key: ['id']`);
  },
  params: withDefault(option.recordOf(option.anything), {}),
  incremental,
  name: optional(text),
});

export const modifyOptions = object({ key: option.function, change: option.function, version: optional(text) });
