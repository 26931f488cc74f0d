import type { SourceKey } from 'millrace';

const CHECKSUMS = 1_000_000;

/**
 * A record's key is its line, and a checksum of its text. When a user mends a file by deleting a line, the records
 * after it move up, and by line alone each would take the idempotency key of another.
 */
export function recordKey(line: number, texts: readonly string[]): number {
  // FNV-1a
  let hash = 0x811c9dc5 | 0;
  for (const text of texts)
    for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return line * CHECKSUMS + ((hash >>> 0) % CHECKSUMS);
}

export function lineOfKey(key: SourceKey): number {
  return Math.floor(Number(key) / CHECKSUMS);
}

/** The key of a record that shares its line with earlier ones, as in minified JSON. The first has the ordinal 0. */
export function keyOnLine(key: number, ordinal: number): SourceKey {
  return ordinal === 0 ? key : `${key}.${ordinal}`;
}

/** Such as `line 7`. */
export function placeOfKey(key: SourceKey): string {
  const [, ordinal] = String(key).split('.');
  return `line ${lineOfKey(key)}${ordinal ? `, record ${Number(ordinal) + 1}` : ''}`;
}
