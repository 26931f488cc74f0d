import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { refuseHalfPairs } from '../../half-pairs.ts';
import type { Column } from '../table.ts';
import { textOf } from '../values.ts';

/** The type of a numeric column that may be a guess from the first rows, which later ones must not suffer from. */
export const GUESSED = 'guessed';

/** A float keeps any 15 significant digits. */
const FLOAT_DIGITS = 15;

/** What to give SQLite so that the column holds the value whole. Throws if it can't. */
export function bind(value: unknown, column: Column): unknown {
  if (value === null) return null;
  const { kind } = column;
  if (typeof value === 'string') {
    refuseHalfPairs(value, column.name);
    if (kind !== 'text' && kind !== 'other') refuseChange(value, column);
    return value;
  }
  if (typeof value === 'number') {
    if (Number.isNaN(value)) throw new RecordError(`${column.name} is NaN, which SQLite would store as null`);
    // The driver binds every number as a float, which a text column would keep as "5.0".
    if (kind === 'text') return String(value);
    return kind === 'other' && Number.isSafeInteger(value) ? BigInt(value) : value;
  }
  if (typeof value === 'bigint') return kind === 'text' ? String(value) : checkedBigint(value, column);
  if (typeof value === 'boolean') return bind(Number(value), column);
  return value instanceof Uint8Array ? value : textOf(value, column);
}

function checkedBigint(value: bigint, column: Column): bigint {
  if (BigInt.asIntN(64, value) !== value)
    throw new RecordError(
      `${column.name} is ${value}, which is too large for SQLite's integers. Store it in a TEXT column`,
    );
  refuseRounding(String(value), column);
  return value;
}

function refuseChange(text: string, column: Column): void {
  if (text.length > FLOAT_DIGITS) refuseRounding(text, column);
  if (column.type !== GUESSED || text.trim() === '' || Number.isNaN(Number(text))) return;
  // A plain whole number that would not be rounded is stored as it is, even where a float couldn't hold it.
  if (String(Number(text)) === text || /^-?[1-9]\d*$/.test(text)) return;
  throw new RecordError(
    `${column.name} is the text ${show(text)}, which its numeric column would turn into ${Number(text)}. Store it in a TEXT column, or convert it to a number`,
  );
}

/** A numeric column turns text that looks like a number into an integer if it fits, and otherwise into a float. */
function refuseRounding(text: string, { name, kind }: Column): void {
  const match = /^[-+]?(\d*)(?:\.(\d*))?$/.exec(text);
  if (!match || kind === 'other') return;
  const [, whole = '', fraction] = match;
  if (kind !== 'float' && fraction === undefined && BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return;
  const digits = (whole + (fraction ?? '')).replace(/^0+/, '');
  if (/[1-9]/.test(digits.slice(FLOAT_DIGITS))) {
    throw new RecordError(
      `${name} is ${show(text)}, which its numeric column would round to ${FLOAT_DIGITS} digits. Store it in a TEXT column`,
    );
  }
}
