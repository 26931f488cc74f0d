import { Binary, BSON, DBRef, Decimal128, Long, ObjectId, Timestamp, UUID } from 'mongodb';
import { BsonValue } from '../core/bson-value.ts';
import { formatDecimal } from './decimal.ts';

/** Options for a read whose documents go to `fromBson`. */
export const EXACT = { useBigInt64: true, bsonRegExp: true } as const;

/** What the driver has read, as a message's value. Documents and arrays are changed in place. */
export function fromBson(value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  if (value instanceof BSON.BSONValue) return fromBsonClass(value);
  const fields = value as Record<string, unknown>;
  for (const name in fields) {
    const field = fields[name];
    if (typeof field === 'object' || typeof field === 'bigint') fields[name] = fromBson(field);
  }
  return fields;
}

function fromBsonClass(value: BSON.BSONValue): unknown {
  if (value instanceof ObjectId) return new BsonValue('objectId', value.toHexString());
  if (value instanceof Decimal128) return new BsonValue('decimal', formatDecimal(value));
  if (value instanceof UUID) return new BsonValue('uuid', value.toHexString());
  // A copy, or a few bytes would keep the server's whole reply in memory.
  if (value instanceof Binary && value.sub_type === Binary.SUBTYPE_DEFAULT) return Buffer.from(value.value());
  if (value instanceof Long && !(value instanceof Timestamp)) return fromBson(value.toBigInt());
  if (value instanceof DBRef)
    return fromBson({ $ref: value.collection, $id: value.oid, ...(value.db && { $db: value.db }), ...value.fields });
  return new BsonValue('extendedJson', BSON.EJSON.stringify(value, { relaxed: false }));
}
