import {
  BsonValue,
  type ChannelContext,
  RecordError,
  type RefusedRow,
  RowsRefusedError,
  type StoredColumns,
} from 'millrace';
import { kindOf, show } from 'millrace/kit';
import { type AnyBulkWriteOperation, type ClientSession, type Document, Double } from 'mongodb';
import { toBson } from '../driver.ts';
import { keepMicroseconds } from '../microseconds.ts';
import type { ValueOptions } from '../options.ts';
import { isDocument, valueAt } from '../values.ts';

export interface Write {
  /** The index of the row that it is for. */
  row: number;
  operation: AnyBulkWriteOperation;
  /** The values that it stores, where they are known. */
  document?: Document;
}

/** How one kind of sink turns messages into writes. */
export interface Writing<T, Prepared = unknown> {
  /** Set if a write is worked out from those before it, so that one refusal puts all later ones in doubt. */
  readonly isChained?: boolean;
  /** Called once for each message. What it throws refuses the message. */
  prepare(message: T): Prepared;
  /** Called for each attempt. It may read, in the attempt's transaction if there is one, and refuse rows. */
  writes(rows: Prepared[], session: ClientSession | undefined): Write[] | Promise<Write[]>;
}

/** Notes an error that only this row is to blame for, and throws any other. */
export function blame(refused: RefusedRow[], index: number, error: unknown): void {
  if ((kindOf(error) ?? 'record') !== 'record') throw error;
  refused.push({ index, error });
}

export function refuseAny(refused: RefusedRow[]): void {
  if (refused.length > 0) throw new RowsRefusedError(refused);
}

type Log = ChannelContext['log'];

/** Of fields whose names are data, such as ids, there may be no end. */
const MOST_WARNINGS = 20;

/** Unless the user has chosen, microseconds are cut, with a warning for each field but the one that keeps them aside. */
export function cuttingOf(
  { dropMicroseconds }: ValueOptions,
  log: Log,
  kept?: string,
): NonNullable<Parameters<typeof toBson>[1]> {
  if (dropMicroseconds !== undefined) return { dropMicroseconds };
  const warned = new Set<string>();
  function onCut(path: string): void {
    if (path === kept || warned.has(path) || warned.size === MOST_WARNINGS) return;
    warned.add(path);
    log.warn(
      `MongoDB's dates end at the millisecond, so the field ${show(path)} loses its microseconds. Make it text to keep them, or accept that with the sink's dropMicroseconds: true`,
    );
  }
  return { dropMicroseconds: true, onCut };
}

/** Makes a message a document of its own, with the types that the source declares. */
export function documentMaker(
  { dropMicroseconds, key = [], newerBy }: ValueOptions & { key?: string[]; newerBy?: string | undefined },
  log: Log,
  columns?: StoredColumns,
): (message: unknown) => Document {
  const options = cuttingOf({ dropMicroseconds }, log, newerBy);
  const namesOf = (type: string): string[] => Object.keys(columns ?? {}).filter((name) => columns![name] === type);
  const [decimals, floats] = [namesOf('decimal'), namesOf('number')];
  return (message) => {
    const document = toBson(message, options);
    if (!isDocument(document)) throw new RecordError(`a document must be an object, but it is ${show(message)}`);
    if (dropMicroseconds === undefined) {
      // Two keys that were cut could become one, and one row would silently replace the other.
      for (const path of key) {
        const value = valueAt(message as Document, path);
        if (typeof value === 'object') toBson({ [path]: value });
      }
      if (newerBy) keepMicroseconds(document, message as Document, newerBy);
    }
    for (const name of decimals) if (typeof document[name] === 'string') document[name] = toDecimal(document[name]);
    for (const name of floats)
      if (typeof document[name] === 'number' || typeof document[name] === 'bigint')
        document[name] = new Double(Number(document[name]));
    return document;
  };
}

export function toDecimal(text: string): unknown {
  return toBson(new BsonValue('decimal', text));
}
