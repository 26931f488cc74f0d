// MongoDB's dates end at the millisecond. So that `newerBy` can order two within one, the rest is kept beside the date.
import { PreciseDate } from 'millrace';
import type { Document } from 'mongodb';
import { MICROSECONDS_FIELD, valueAt } from './values.ts';

/** It counts only while its field still has this date, because other writers leave it as it is. */
interface Rest {
  of: Date;
  microseconds: number;
}

/** By the path of the date. */
type Rests = Record<string, Rest>;

/** Notes in a message's document what was cut from the date at this path. */
export function keepMicroseconds(document: Document, message: Document, path: string): void {
  const date = valueAt(message, path);
  if (!(date instanceof PreciseDate)) return;
  document[MICROSECONDS_FIELD] = { [path]: { of: new Date(date), microseconds: date.microseconds } } satisfies Rests;
}

/** An expression that is false if the stored date is in the same millisecond as the document's, and later. */
export function isNotMicrosecondsOlder(document: Document, path: string): Document {
  const date = valueAt(document, path);
  const microseconds = (document[MICROSECONDS_FIELD] as Rests | undefined)?.[path]?.microseconds ?? 0;
  const rest = { $getField: { field: path, input: { $ifNull: [`$${MICROSECONDS_FIELD}`, {}] } } };
  const isLater = [
    { $eq: [`$${path}`, date] },
    { $eq: ['$$rest.of', date] },
    { $gt: ['$$rest.microseconds', microseconds] },
  ];
  return { $not: { $let: { vars: { rest }, in: { $and: isLater } } } };
}

/** Puts them back into a stored document's dates, or it would count as older than itself when it is written again. */
export function restoreMicroseconds(document: Document): void {
  const rests = document[MICROSECONDS_FIELD] as Rests | null;
  delete document[MICROSECONDS_FIELD];
  for (const [path, rest] of Object.entries(rests ?? {})) {
    const date = valueAt(document, path);
    if (!(date instanceof Date) || date.getTime() !== Number(rest.of)) continue;
    const dot = path.lastIndexOf('.');
    const parent = dot < 0 ? document : (valueAt(document, path.slice(0, dot)) as Document);
    parent[path.slice(dot + 1)] = new PreciseDate(date.getTime(), rest.microseconds);
  }
}
