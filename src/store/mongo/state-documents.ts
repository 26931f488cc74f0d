import { Binary, type Collection, type Db, type Filter } from 'mongodb';

/** A key with its value, a key whose value is too long for that, or a piece of such a value. */
export interface StateDocument {
  /** Only a key is text, so no range of keys holds a piece or a fence. */
  _id: string | { key: string; index: number };
  value?: string;
  pieceOf?: string;
  bytes?: Binary;
}

export const STATE = 'millrace_state';

/** In characters for a value, and in bytes for a piece. A character takes up to three bytes, and a document 16 MB. */
const LONGEST = 4 * 1024 * 1024;

/** A command may take 16 MB too. */
export const KEYS_AT_ONCE = 5000;

export function stateOf(db: Db): Collection<StateDocument> {
  return db.collection(STATE);
}

export function documentsOf(key: string, value: string): StateDocument[] {
  if (value.length <= LONGEST) return [{ _id: key, value }];
  const bytes = Buffer.from(value);
  const pieces = Array.from({ length: Math.ceil(bytes.length / LONGEST) }, (_, index) => ({
    _id: { key, index },
    pieceOf: key,
    bytes: new Binary(bytes.subarray(index * LONGEST, (index + 1) * LONGEST)),
  }));
  return [{ _id: key }, ...pieces];
}

/** Takes all documents of one key, in any order. */
export function valueOf(documents: readonly StateDocument[]): string | undefined {
  if (documents.length <= 1) return documents[0]?.value;
  const pieces: Uint8Array[] = [];
  for (const { _id, bytes } of documents) if (typeof _id === 'object') pieces[_id.index] = bytes!.value();
  return Buffer.concat(pieces).toString();
}

/** Matches all documents of these keys. */
export function allOf(keys: string[]): Filter<StateDocument> {
  return { $or: [{ _id: { $in: keys } }, { pieceOf: { $in: keys } }] };
}
