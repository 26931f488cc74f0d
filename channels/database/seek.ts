import { BsonValue, RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import { parseDayOrTime } from '../sql/timestamps.ts';
import type { Cursor } from './keyset-reader.ts';
import type { OrderedRows } from './ordered-rows.ts';

const NUMERAL = /^-?\d+(?:\.\d+)?$/;
const TIME_AS_TEXT = /^(\d{4}-\d\d-\d\d)(?:([T ])([\d:.]+)(Z| ?[-+][\d:]+)?)?$/;

/** The cursor from which each row whose first column is `to` or later is read. It closes `rows`. */
export async function seekRows(rows: OrderedRows<unknown>, to: string): Promise<{ position: Cursor | undefined }> {
  try {
    const [first] = (await rows.marks({ after: undefined }, 1)).marks;
    if (!first) return { position: undefined };
    const value = valueLike(first[0], to);
    if (value === undefined) {
      const sample = first[0] instanceof BsonValue ? first[0].text : first[0];
      throw new RefusedError(
        `${rows.name} is read by ${rows.order[0]}, which holds values such as ${show(sample)}, so it can't be moved to ${show(to)}`,
      );
    }
    const values = await rows.lastBefore(value);
    return { position: values && { columns: rows.order, values, count: 0 } };
  } finally {
    await rows.close();
  }
}

/** Reads the text as a value of the sample's type. Left to itself, a database may sort a typo after all of its rows. */
function valueLike(sample: unknown, text: string): unknown {
  if (typeof sample === 'number' || typeof sample === 'bigint') return numberOf(text);
  if (sample instanceof Date) return parseDayOrTime(text);
  if (sample instanceof BsonValue) return sample.type === 'objectId' ? objectIdOf(text) : bsonValueLike(sample, text);
  if (typeof sample !== 'string') return undefined;
  if (NUMERAL.test(sample)) return NUMERAL.test(text) ? text : undefined;
  const stored = TIME_AS_TEXT.exec(sample);
  if (!stored) return text;
  const [, day, , time, zone] = TIME_AS_TEXT.exec(text) ?? [];
  if (!parseDayOrTime(text) || (zone && zone !== (stored[4] ?? 'Z'))) return undefined;
  // Without its zone it sorts before each stored text that it is the start of.
  return time && stored[2] ? `${day}${stored[2]}${time}` : day;
}

function numberOf(text: string): number | bigint | undefined {
  if (!NUMERAL.test(text)) return undefined;
  return text.includes('.') || Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
}

/** An ObjectId begins with the second at which it was made, so a time will do. */
function objectIdOf(text: string): BsonValue | undefined {
  const seconds = Math.floor((parseDayOrTime(text)?.getTime() ?? NaN) / 1000);
  const hex = seconds >= 0 ? seconds.toString(16).padStart(8, '0') + '0'.repeat(16) : text.toLowerCase();
  return /^[\da-f]{24}$/.test(hex) ? new BsonValue('objectId', hex) : undefined;
}

function bsonValueLike({ type }: BsonValue, text: string): BsonValue | undefined {
  const fits =
    type === 'decimal' ? NUMERAL.test(text) : type === 'uuid' && /^[\da-f]{8}(?:-[\da-f]{4}){4}[\da-f]{8}$/i.test(text);
  return fits ? new BsonValue(type, text) : undefined;
}
