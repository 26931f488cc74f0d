import { Decimal128 } from 'mongodb';

/*
 * Plain decimals are converted here, because the driver takes several times as long and writes 0.00000001 as 1E-8.
 * IEEE 754 decimal128, from the top: a sign bit, 14 bits of biased exponent, and 113 bits of coefficient.
 */
const BIAS = 6176;
const MOST_DIGITS = 34;
const PLAIN = /^(-?)(\d+)(?:\.(\d+))?$/;

/** Throws if the text is no number, or would have to be rounded. */
export function parseDecimal(text: string): Decimal128 {
  const [, sign, whole, fraction = ''] = PLAIN.exec(text) ?? [];
  if (whole === undefined || whole.length + fraction.length > MOST_DIGITS) return Decimal128.fromString(text);
  const coefficient = BigInt(whole + fraction);
  const bytes = Buffer.allocUnsafe(16);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, coefficient), 0);
  bytes.writeBigUInt64LE(coefficient >> 64n, 8);
  bytes.writeUInt16LE((sign ? 0x8000 : 0) | ((BIAS - fraction.length) << 1) | bytes[14]!, 14);
  return new Decimal128(bytes);
}

export function formatDecimal(decimal: Decimal128): string {
  const bytes = decimal.bytes as Buffer;
  const top = bytes.readUInt16LE(14);
  const scale = BIAS - ((top & 0x7fff) >> 1);
  // NaN and the infinities have exponent bits that put them here too.
  if (scale < 0 || scale > MOST_DIGITS) return decimal.toString();
  const coefficient = (BigInt.asUintN(49, bytes.readBigUInt64LE(8)) << 64n) | bytes.readBigUInt64LE(0);
  const digits = String(coefficient).padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `${top & 0x8000 ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}
