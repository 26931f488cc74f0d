import { RecordError, type RefusedRow } from 'millrace';
import type { AnyBulkWriteOperation, ClientSession, Document } from 'mongodb';
import { isNotMicrosecondsOlder } from '../microseconds.ts';
import type { CollectionSettings } from '../options.ts';
import type { Place } from '../place.ts';
import { MICROSECONDS_FIELD, textOf, typeOf, valueAt, VERSION_FIELD } from '../values.ts';
import { findByKeys, keyFilter, noSuchDocument, requireValues } from './keys.ts';
import { refuseAny, type Write, type Writing } from './writing.ts';

/** An update that sets a document's fields and leaves the others. Unlike `$set`, it takes a name with a dot as it is. */
export function merging(fields: Document, conditions: Document[] = []): Document[] {
  const parts = ['$$ROOT', { $literal: fields }] as unknown[];
  // Another job may keep those of another field there.
  if (MICROSECONDS_FIELD in fields)
    parts.push({
      [MICROSECONDS_FIELD]: { $mergeObjects: [`$${MICROSECONDS_FIELD}`, { $literal: fields[MICROSECONDS_FIELD] }] },
    });
  const merged = { $mergeObjects: parts };
  return [{ $replaceWith: conditions.length > 0 ? { $cond: [{ $and: conditions }, merged, '$$ROOT'] } : merged }];
}

/** Upserts, updates or deletes by key. Writes run in the messages' order, so the last duplicate wins. */
export class KeyedWriting<T> implements Writing<T, Document> {
  readonly #place: Place;
  readonly #settings: CollectionSettings;
  readonly #toDocument: (message: T) => Document;

  constructor(place: Place, settings: CollectionSettings, toDocument: (message: T) => Document) {
    this.#place = place;
    this.#settings = settings;
    this.#toDocument = toDocument;
  }

  prepare(message: T): Document {
    const { key, newerBy } = this.#settings;
    const document = this.#toDocument(message);
    requireValues(document, key, 'the key');
    if (newerBy) requireValues(document, [newerBy], 'what newerBy compares');
    return document;
  }

  /** With a `version`, each write leaves it on its document, and leaves alone one that has a higher. */
  async writes(documents: Document[], session: ClientSession | undefined, version?: bigint): Promise<Write[]> {
    await this.#check(documents, session);
    return documents.map((document, row) => ({ row, document, operation: this.#operationOf(document, version) }));
  }

  #operationOf(document: Document, version: bigint | undefined): AnyBulkWriteOperation {
    const { mode, key, newerBy, dropMicroseconds } = this.#settings;
    const filter = keyFilter(document, key);
    const fields = version ? { ...document, [VERSION_FIELD]: version } : document;
    // A missing field and null are less than any value.
    const conditions: Document[] = [newerBy, version && VERSION_FIELD].flatMap((path) =>
      path ? [{ $lte: [`$${path}`, { $literal: valueAt(fields, path) }] }] : [],
    );
    if (newerBy && !dropMicroseconds && valueAt(document, newerBy) instanceof Date)
      conditions.push(isNotMicrosecondsOlder(document, newerBy));
    if (mode === 'delete')
      return { deleteMany: { filter: newerBy ? { ...filter, $expr: { $and: conditions } } : filter } };
    const update = merging(fields, conditions);
    return mode === 'upsert' ? { updateOne: { filter, update, upsert: true } } : { updateMany: { filter, update } };
  }

  /** Refuses the rows whose writes would silently do nothing. */
  async #check(documents: Document[], session: ClientSession | undefined): Promise<void> {
    const { mode, key, newerBy, missing } = this.#settings;
    const mustExist = mode === 'update' && missing === 'fail';
    if (!mustExist && !newerBy) return;
    const fields = newerBy ? [newerBy] : [];
    const stored = await findByKeys(this.#place, documents, key, { session, fields, isExact: mustExist });
    const refused: RefusedRow[] = [];
    for (const [index, document] of documents.entries()) {
      const found = stored[index];
      const error = found
        ? newerBy && whyIncomparable(newerBy, document, found)
        : mustExist && noSuchDocument(this.#place, document, key);
      if (error) refused.push({ index, error });
    }
    refuseAny(refused);
  }
}

/** MongoDB puts all text before all dates, whatever they say. */
function whyIncomparable(field: string, document: Document, stored: Document): RecordError | undefined {
  const [given, found] = [valueAt(document, field), valueAt(stored, field)];
  if (typeOf(found) === 'null' || typeOf(found) === typeOf(given)) return undefined;
  return new RecordError(
    `newerBy can't compare the message's ${field}, ${textOf(given)}, with the stored one, ${textOf(found)}. Give both the same type`,
  );
}
