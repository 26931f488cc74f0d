import { RecordError, type RefusedRow } from 'millrace';
import { show } from 'millrace/kit';
import { BSON, type BulkWriteOptions, type Collection, MongoBulkWriteError } from 'mongodb';
import { isDocumentFault } from '../driver.ts';
import type { Place } from '../place.ts';
import type { Write } from './writing.ts';

/** MongoDB's limit for a document, less room for what wraps it in a command. */
const MOST_BYTES = 16 * 1024 * 1024 - 1024;

/**
 * Sends writes to the place's collection, or to one that stands in for it, and returns the rows that were refused.
 * In a transaction the first refusal ends it.
 */
export async function send(
  place: Place,
  collection: Collection,
  writes: Write[],
  options: BulkWriteOptions,
): Promise<RefusedRow[]> {
  if (writes.length === 0) return [];
  try {
    const operations = writes.map(({ operation }) => operation);
    await collection.bulkWrite(operations, { ...place.limits, forceServerObjectId: true, ...options });
    return [];
  } catch (error) {
    const refused = error instanceof MongoBulkWriteError ? refusedIn(error, writes) : tooLarge(writes);
    if (refused.length === 0) throw error;
    return refused.map(([index, message]) => ({
      index,
      error: new RecordError(message.replaceAll(collection.collectionName, () => place.name)),
    }));
  }
}

/** The rows that the driver would not send. */
export function tooLarge(writes: Write[]): [row: number, message: string][] {
  return writes.flatMap(({ row, operation }) => {
    const size = BSON.calculateObjectSize(operation);
    return size > MOST_BYTES ? [[row, `it has ${size} bytes, but a MongoDB document may have 16 MiB`]] : [];
  });
}

function refusedIn(error: MongoBulkWriteError, writes: Write[]): [row: number, message: string][] {
  if (error.result.getWriteConcernError()) return [];
  const faults = [error.writeErrors].flat();
  const other = faults.find(({ code }) => !isDocumentFault(code));
  // The error as a whole has the code of the first fault.
  if (other) throw Object.assign(error, { code: other.code, message: other.errmsg });
  return faults.map(({ index, errmsg = '', errInfo }) => [
    writes[index]!.row,
    errInfo?.details ? `${errmsg}: ${show(BSON.EJSON.stringify(errInfo.details))}` : errmsg,
  ]);
}
