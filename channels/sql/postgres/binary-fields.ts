// PostgreSQL's binary formats, as the `recv` functions in its src/backend/utils/adt read them.
import { type ByteWriter, stopsAt } from '../../byte-writer.ts';

export interface BinaryField {
  /** Writes a bound value. False if it is not in its plainest spelling, and so is left for the server to read as text. */
  write(writer: ByteWriter, value: unknown): boolean;
  /** Gives back exactly what `write` was given. */
  read?: (field: Buffer) => unknown;
}

const NO_STOPS = stopsAt('');
const ZERO = 48;
const DASH = 45;
const POINT = 46;

const DAY = 86_400_000;
const EPOCH = Date.UTC(2000, 0, 1);
const DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
const DAYS_BEFORE_EPOCH = 730_119;

const NEGATIVE = 0x4000;
const LONGEST_DECIMAL = 100;

const ISO_INSTANT = /^\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}(?:\d{3})?Z$/;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/;

const scratch = new DataView(new ArrayBuffer(8));

const text: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'string') return false;
    if (!writer.plain(value, NO_STOPS)) writer.text(value);
    return true;
  },
  read: (field) => field.toString(),
};

const jsonb: BinaryField = {
  write(writer, value) {
    // The version of the format.
    writer.byte(1);
    return text.write(writer, value);
  },
  read: (field) => field.toString('utf8', 1),
};

const smallint: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'number' || (value << 16) >> 16 !== value) return false;
    writer.int16(value);
    return true;
  },
  read: (field) => field.readInt16BE(),
};

const integer: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'number' || (value | 0) !== value) return false;
    writer.int32(value);
    return true;
  },
  read: (field) => field.readInt32BE(),
};

const bigint: BinaryField = {
  write(writer, value) {
    if (!Number.isSafeInteger(value)) return false;
    writeInt64(writer, value as number);
    return true;
  },
  read: (field) => Number(field.readBigInt64BE()),
};

const double: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'number') return false;
    scratch.setFloat64(0, value);
    writer.int32(scratch.getInt32(0));
    writer.int32(scratch.getInt32(4));
    return true;
  },
  read: (field) => field.readDoubleBE(),
};

const boolean: BinaryField = {
  write(writer, value) {
    writer.byte(Number(value === 'true'));
    return value === 'true' || value === 'false';
  },
  read: (field) => String(field[0] === 1),
};

const date: BinaryField = {
  write(writer, value) {
    const days = typeof value === 'string' && value.length === 10 ? daysOf(value) : Number.NaN;
    writer.int32(days);
    return !Number.isNaN(days);
  },
  read: (field) => new Date(EPOCH + field.readInt32BE() * DAY).toISOString().slice(0, 10),
};

const timestamp: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'string' || !ISO_INSTANT.test(value)) return false;
    const minutes = (daysOf(value) * 24 + numberIn(value, 11, 13)) * 60 + numberIn(value, 14, 16);
    const fraction = value.length === 24 ? numberIn(value, 20, 23) * 1000 : numberIn(value, 20, 26);
    const whole = (minutes * 60 + numberIn(value, 17, 19)) * 1e6;
    return Number.isSafeInteger(whole) && bigint.write(writer, whole + fraction);
  },
};

const uuid: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'string' || !UUID.test(value)) return false;
    for (const start of [0, 4, 9, 14, 19, 24, 28, 32]) writer.int16(Number.parseInt(value.slice(start, start + 4), 16));
    return true;
  },
  read: (field) => field.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
};

/** Its digits go in fours, counted from the point. */
const numeric: BinaryField = {
  write(writer, value) {
    if (typeof value !== 'string' || value.length > LONGEST_DECIMAL) return false;
    const { length } = value;
    const first = value.charCodeAt(0) === DASH ? 1 : 0;
    let point = first;
    while (point < length && value.charCodeAt(point) !== POINT) point++;
    const hasLeadingZero = point > first + 1 && value.charCodeAt(first) === ZERO;
    if (point === first || point === length - 1 || hasLeadingZero) return false;
    const scale = point === length ? 0 : length - point - 1;
    const wholeGroups = (point - first + 3) >> 2;
    writer.int16(wholeGroups + ((scale + 3) >> 2));
    writer.int16(wholeGroups - 1);
    writer.int16(first * NEGATIVE);
    writer.int16(scale);
    for (let start = point - wholeGroups * 4; start < length; start += start + 4 === point ? 5 : 4) {
      let group = 0;
      for (let at = start; at < start + 4; at++) {
        const digit = at < first || at >= length ? 0 : value.charCodeAt(at) - ZERO;
        if (digit < 0 || digit > 9) return false;
        group = group * 10 + digit;
      }
      writer.int16(group);
    }
    return true;
  },
  read(field) {
    let digits = '';
    for (let at = 8; at < field.length; at += 2) digits += String(field.readInt16BE(at)).padStart(4, '0');
    const point = (field.readInt16BE(2) + 1) * 4;
    const fraction = digits.slice(point, point + field.readInt16BE(6));
    return `${field.readInt16BE(4) ? '-' : ''}${BigInt(digits.slice(0, point))}${fraction && `.${fraction}`}`;
  },
};

/** By the name of a column's type. */
export const BINARY_FIELDS: ReadonlyMap<string, BinaryField> = new Map(
  Object.entries({
    text,
    'character varying': text,
    bpchar: text,
    json: text,
    jsonb,
    smallint,
    integer,
    bigint,
    'double precision': double,
    numeric,
    boolean,
    date,
    'timestamp with time zone': timestamp,
    'timestamp without time zone': timestamp,
    uuid,
  }),
);

function writeInt64(writer: ByteWriter, value: number): void {
  writer.int32(Math.floor(value / 2 ** 32));
  writer.int32(value | 0);
}

/** Days from the epoch to the `YYYY-MM-DD` that a text starts with, or NaN if there is no such day. */
function daysOf(iso: string): number {
  const year = numberIn(iso, 0, 4);
  const month = numberIn(iso, 5, 7);
  const day = numberIn(iso, 8, 10);
  const hasDashes = iso.charCodeAt(4) === DASH && iso.charCodeAt(7) === DASH;
  if (!hasDashes || year < 1 || month < 1 || month > 12 || day < 1) return Number.NaN;
  const leapDay = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  const dayOfYear = DAYS_BEFORE_MONTH[month - 1]! + (month > 2 ? leapDay : 0) + day;
  if (dayOfYear > DAYS_BEFORE_MONTH[month]! + (month > 1 ? leapDay : 0)) return Number.NaN;
  const years = year - 1;
  const centuries = (years / 100) | 0;
  return years * 365 + (years >> 2) - centuries + (centuries >> 2) + dayOfYear - 1 - DAYS_BEFORE_EPOCH;
}

/** -1 unless all are digits. */
function numberIn(digits: string, start: number, end: number): number {
  let number = 0;
  for (let at = start; at < end; at++) {
    const digit = digits.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return -1;
    number = number * 10 + digit;
  }
  return number;
}
