import { type Duration, RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type ClaimOptions } from '../database/claim-reader.ts';
import { type LookBackOptions, lookBackOptions } from '../database/look-back.ts';
import { combined, targetOptions } from '../database/target-options.ts';

export type Fields = Record<string, unknown>;

/** A field, or a path into one. Any name, if the documents' type is not given. */
type FieldOf<T> = NoInfer<unknown extends T ? string : '_id' | (keyof T & string) | `${keyof T & string}.${string}`>;

export interface MongoOptions {
  /** For a URL that names none. */
  database?: string;
  /** How many connections all channels with this URL may have to a server. Default 10. The first to connect sets it. */
  poolSize?: number;
  /** How long the server may work on one read or write. By default there is no limit. */
  statementTimeout?: Duration;
}

interface Incremental<T> {
  /** Reads in the order of this field, which must only grow. */
  incremental?: { by: FieldOf<T>; lookBack?: LookBackOptions };
}

export interface ValueOptions {
  /**
   * MongoDB's dates end at the millisecond. By default a date that has more is cut, but is a bad record in a key or a
   * filter, and `newerBy` compares all of it. With `true` all are just cut, and with `false` each is a bad record.
   */
  dropMicroseconds?: boolean | undefined;
}

export interface CollectionOptions<T> extends Incremental<T>, ValueOptions {
  /** Which documents to read, as for `find`. */
  filter?: Fields;
  /** Which fields to read, or which to leave out. */
  projection?: Record<string, 0 | 1 | boolean>;
  /** Reads by claiming documents, so that several pollers can share them. */
  claim?: ClaimOptions<FieldOf<T>>;
  /** Default `insert`. */
  mode?: 'insert' | 'upsert' | 'update' | 'delete' | 'replace';
  /** The fields by which `upsert`, `update` and `delete` find a document. Default `['_id']`. */
  key?: FieldOf<T>[];
  /** A message that is older in this field than the stored document leaves it alone. */
  newerBy?: FieldOf<T>;
  /** What an update that finds no document is. Default `fail`: a bad record. */
  missing?: 'fail' | 'ignore';
  /** Shows nothing until the job is complete, and then all in one transaction. */
  atomic?: boolean;
  /** Which documents `replace` swaps: for each field, a value or a list of values. */
  scope?: Fields;
  /** Lets `replace` leave no documents if the input has none. */
  allowEmpty?: boolean;
  /** Creates the collection, and a unique index on `key`, if they aren't there. */
  create?: boolean;
}

export interface QueryOptions<T> extends Incremental<T> {
  /** The fields that tell the results apart. Default `['_id']`. */
  key?: FieldOf<T>[];
  /** Names it in messages and in the store, so that the pipeline may change while a job is under way. */
  name?: string;
}

export type ChangeOperation = 'insert' | 'update' | 'replace' | 'delete';

export interface ChangesOptions {
  /** Default all. */
  operations?: ChangeOperation[];
}

export interface Change<T> {
  operation: ChangeOperation;
  /** The document's `_id`. */
  id: unknown;
  /** After an update, the document as it is when the change is read. Null if it has been deleted. */
  document: T | null;
  /** The paths that an update set or removed. */
  changed: string[];
  at: Date;
}

type Update = { filter: Fields; update: Fields | Fields[]; upsert?: boolean; arrayFilters?: Fields[] };

/** As for the driver's `bulkWrite`. */
export type WriteOperation =
  | { insertOne: { document: Fields } }
  | { updateOne: Update }
  | { updateMany: Update }
  | { replaceOne: { filter: Fields; replacement: Fields; upsert?: boolean } }
  | { deleteOne: { filter: Fields } }
  | { deleteMany: { filter: Fields } };

export interface OperationsOptions extends ValueOptions {
  /** Creates the collection if it isn't there. */
  create?: boolean;
}

export interface ModifyOptions<Row, Message> extends ValueOptions {
  /** Finds the document. Its fields need a unique index. */
  key: (message: Message) => Partial<Row> | { _id: unknown };
  /** The fields to set, or undefined to leave the document alone. It is called again if that has changed meanwhile. */
  change: (row: Row, message: Message) => Partial<Row> | undefined | Promise<Partial<Row> | undefined>;
  /** A field that each change raises by one, for other programs that lock by it. */
  version?: keyof Row & string;
}

const { define, listOf, object, oneOf, optional, recordOf, withDefault } = option;

const flag = withDefault(option.boolean, false);

const dropMicroseconds = optional(option.boolean);

const field = define("a field's name or path, such as 'id' or 'customer.id'", (value) =>
  typeof value === 'string' && /^[^$.\0][^.\0]*(?:\.[^$.\0][^.\0]*)*$/.test(value) ? value : undefined,
);

const fields = recordOf(option.anything);

function key(value: unknown, label: string): string[] {
  const names = withDefault(listOf(field), ['_id'])(value, label);
  return define('a list of one or more fields', () => (names.length > 0 ? names : undefined))(value, label);
}

const incremental = optional(object({ by: field, lookBack: lookBackOptions }));

const isIncluded = define('0, 1, true or false', (value) =>
  value === 0 || value === 1 || typeof value === 'boolean' ? Boolean(value) : undefined,
);

export const mongoOptions = object({
  database: optional(option.text),
  poolSize: optional(option.wholeNumber(1)),
  statementTimeout: optional(option.positiveDuration),
});

const collectionShape = object({
  filter: withDefault(fields, {}),
  projection: withDefault(recordOf(isIncluded), {}),
  incremental,
  ...targetOptions,
  key,
  newerBy: optional(field),
  dropMicroseconds,
});

export type CollectionSettings = ReturnType<typeof collectionShape>;

export function collectionOptions(value: unknown, label: string): CollectionSettings {
  return combined(collectionShape(value, label), value, label);
}

export const pipelineOption = listOf((value, label) => {
  const stage = fields(value, label);
  const unfit = ['$out', '$merge', '$sample', '$changeStream'].find((name) => name in stage);
  if (unfit) throw new RefusedError(`${label} is ${unfit}, but a query is run again for each page`);
  return stage;
});

export const queryOptions = object({ key, incremental, name: optional(option.text) });

export type QuerySettings = ReturnType<typeof queryOptions>;

const OPERATIONS: ChangeOperation[] = ['insert', 'update', 'replace', 'delete'];

export const changesOptions = object({ operations: withDefault(listOf(oneOf(...OPERATIONS)), OPERATIONS) });

export const operationsOptions = object({ create: flag, dropMicroseconds });

export const modifyOptions = object({
  key: option.function,
  change: option.function,
  version: optional(option.name),
  dropMicroseconds,
});
