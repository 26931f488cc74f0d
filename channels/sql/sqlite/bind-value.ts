import { RecordError, show, toJson } from 'millrace';
import type { ColumnInfo } from './table-info.ts';

/** A float keeps any 15 significant digits. */
const FLOAT_DIGITS = 15;

/** What to give SQLite so that the column holds the value whole. Throws if it can't. */
export function bindValue(value: unknown, column: ColumnInfo): unknown {
  const { affinity } = column;
  switch (typeof value) {
    case 'string':
      if (affinity !== 'text' && affinity !== 'none') refuseChange(value, column);
      return value;
    case 'number':
      if (Number.isNaN(value)) throw new RecordError(`${column.name} is NaN, which SQLite would store as null`);
      // The driver binds every number as a float, which a text column would keep as "5.0".
      if (affinity === 'text') return String(value);
      return affinity === 'none' && Number.isSafeInteger(value) ? BigInt(value) : value;
    case 'bigint':
      if (affinity === 'text') return String(value);
      if (BigInt.asIntN(64, value) !== value)
        throw new RecordError(
          `${column.name} is ${value}, which is too large for SQLite's integers. Store it in a TEXT column`,
        );
      refuseRounding(String(value), column);
      return value;
    case 'boolean':
      return bindValue(Number(value), column);
    default:
      return value === null || value instanceof Uint8Array ? value : textOf(value, column);
  }
}

function textOf(value: unknown, { name }: ColumnInfo): string {
  if (!(value instanceof Date)) return toJson(value);
  if (Number.isNaN(value.getTime())) throw new RecordError(`${name} is an invalid date`);
  return value.toISOString();
}

function refuseChange(text: string, column: ColumnInfo): void {
  if (text.length > FLOAT_DIGITS) refuseRounding(text, column);
  if (!column.isInferred || text.trim() === '' || Number.isNaN(Number(text))) return;
  // A plain whole number that would not be rounded is stored as it is, even where a float couldn't hold it.
  if (String(Number(text)) === text || /^-?[1-9]\d*$/.test(text)) return;
  throw new RecordError(
    `${column.name} is the text ${show(text)}, which its numeric column would turn into ${Number(text)}. Store it in a TEXT column, or convert it to a number`,
  );
}

/** A numeric column turns text that looks like a number into an integer if it fits, and otherwise into a float. */
function refuseRounding(text: string, { name, affinity }: ColumnInfo): void {
  const match = /^[-+]?(\d*)(?:\.(\d*))?$/.exec(text);
  if (!match || affinity === 'none') return;
  const [, whole = '', fraction] = match;
  if (affinity !== 'real' && fraction === undefined && BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return;
  const digits = (whole + (fraction ?? '')).replace(/^0+/, '');
  if (/[1-9]/.test(digits.slice(FLOAT_DIGITS))) {
    throw new RecordError(
      `${name} is ${show(text)}, which its numeric column would round to ${FLOAT_DIGITS} digits. Store it in a TEXT column`,
    );
  }
}
