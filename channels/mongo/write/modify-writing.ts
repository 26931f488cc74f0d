import { type ChannelContext, RecordError, type RefusedRow } from 'millrace';
import { decode, encode } from 'millrace/kit';
import { type ClientSession, Decimal128, type Document } from 'mongodb';
import type { ModifyOptions } from '../options.ts';
import type { Place } from '../place.ts';
import { toMessage } from '../read/selection.ts';
import { copyOf, textOf } from '../values.ts';
import { merging } from './keyed-writing.ts';
import { findByKeys, noSuchDocument, requireValues } from './keys.ts';
import { requireUnique } from './target.ts';
import { blame, documentMaker, refuseAny, toDecimal, type Write, type Writing } from './writing.ts';

interface Modification<Message> {
  message: Message;
  key: Document;
  /** What `change` last gave, and for which state of the document. */
  last?: { row: string; fields: Document | undefined };
}

/**
 * Reads and writes in one transaction. If anyone changes a document in between, the server reports a write conflict,
 * and the transaction starts again from the read.
 */
export class ModifyWriting<Row, Message> implements Writing<Message, Modification<Message>> {
  readonly isChained = true;
  readonly #place: Place;
  readonly #options: ModifyOptions<Row, Message>;
  readonly #toDocument: (value: unknown) => Document;
  readonly #toKey: (value: unknown) => Document;
  #key: string[] | undefined;

  constructor(place: Place, options: ModifyOptions<Row, Message>, log: ChannelContext['log']) {
    this.#place = place;
    this.#options = options;
    const { dropMicroseconds } = options;
    this.#toDocument = documentMaker({ dropMicroseconds }, log);
    this.#toKey = documentMaker({ dropMicroseconds: dropMicroseconds ?? false }, log);
  }

  prepare(message: Message): Modification<Message> {
    const given = this.#options.key(message);
    const key = this.#toKey(given);
    const fields = Object.keys(given);
    if (fields.length === 0 || fields.some((field) => /^\$|\./.test(field)))
      throw new RecordError(`the key must have one or more top-level fields, but it is ${textOf(key)}`);
    requireValues(key, fields, 'the key');
    return { message, key };
  }

  async writes(rows: Modification<Message>[], session: ClientSession | undefined): Promise<Write[]> {
    const key = (this.#key ??= await requireUnique(this.#place, Object.keys(rows[0]!.key)));
    const isOther = (row: Modification<Message>): boolean =>
      Object.keys(row.key).length !== key.length || !key.every((field) => field in row.key);
    const other = new RecordError(`the key must have the fields ${key.join(', ')} for every message`);
    refuseAny(rows.flatMap((row, index) => (isOther(row) ? [{ index, error: other }] : [])));

    const keys = rows.map((row) => row.key);
    const stored = await findByKeys(this.#place, keys, key, { session, isExact: true });
    /** Each document as the messages so far have left it. */
    const latest = new Map<string, Document>();
    const writes: Write[] = [];
    const refused: RefusedRow[] = [];
    for (const [row, modification] of rows.entries()) {
      try {
        const found = stored[row];
        if (!found) throw noSuchDocument(this.#place, modification.key, key);
        const id = textOf(found._id);
        const current = latest.get(id) ?? found;
        const document = await this.#change(current, modification);
        if (!document) continue;
        latest.set(id, { ...current, ...document });
        const operation = { updateOne: { filter: { _id: { $eq: found._id } }, update: merging(document) } };
        writes.push({ row, document, operation });
      } catch (error) {
        blame(refused, row, error);
      }
    }
    refuseAny(refused);
    return writes;
  }

  /** The fields to set, if any. */
  async #change(current: Document, modification: Modification<Message>): Promise<Document | undefined> {
    const row = encode(toMessage(copyOf(current)));
    if (modification.last?.row !== row) {
      const changed = await this.#options.change(decode(row) as Row, modification.message);
      modification.last = { row, fields: changed === undefined ? undefined : this.#fieldsOf(changed, current) };
    }
    return modification.last.fields;
  }

  #fieldsOf(changed: Partial<Row>, current: Document): Document {
    const { version } = this.#options;
    const fields = this.#toDocument(changed);
    // Money that is worked out as text stays a decimal.
    for (const [name, value] of Object.entries(fields))
      if (current[name] instanceof Decimal128 && typeof value === 'string') fields[name] = toDecimal(value);
    if (version) fields[version] = nextVersion(current[version], version);
    return fields;
  }
}

function nextVersion(version: unknown, field: string): number | bigint {
  if (typeof version === 'bigint') return version + 1n;
  if (typeof version === 'number') return version + 1;
  if (version === null || version === undefined) return 1;
  throw new RecordError(`the document's ${field} must be a number, but it is ${textOf(version)}`);
}
