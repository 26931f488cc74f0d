import { BSON, type Document } from 'mongodb';
import { EXACT } from './from-bson.ts';

/*
 * The driver makes a DBRef of any object with `$ref` and `$id`, which reorders its fields and splits a `$ref` such as
 * `fs.files` into a database and a collection. No option stops that, so it is given such documents one value at a time.
 */
const REF_FIELD = Buffer.from('\x02$ref\0');
const TYPES = { object: 3, array: 4 };

/** A document that was read with `raw: true`, with all of its objects as they are stored. */
export function deserialize(raw: Uint8Array, options: BSON.DeserializeOptions = EXACT): Document {
  const bytes = Buffer.isBuffer(raw) ? raw : Buffer.from(raw.buffer, raw.byteOffset, raw.length);
  return bytes.includes(REF_FIELD) ? Object.fromEntries(entriesOf(bytes, options)) : BSON.deserialize(bytes, options);
}

function entriesOf(bytes: Buffer, options: BSON.DeserializeOptions): [string, unknown][] {
  return Array.from(BSON.onDemand.parseToElements(bytes), ([type, nameStart, nameLength, start, length]) => {
    const name = bytes.toString('utf8', nameStart, nameStart + nameLength);
    const value = bytes.subarray(start, start + length);
    if (type === TYPES.object) return [name, deserialize(value, options)];
    if (type === TYPES.array) return [name, entriesOf(value, options).map(([, item]) => item)];
    // Its size, the value under the name `v`, and the closing zero.
    const alone = Buffer.concat([Buffer.of(0, 0, 0, 0, type), Buffer.from('v\0'), value, Buffer.of(0)]);
    alone.writeInt32LE(alone.length);
    return [name, BSON.deserialize(alone, options).v];
  });
}
