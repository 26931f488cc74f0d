import type { SourceKey } from 'millrace';

const CHECKSUMS = 1_000_000;

/**
 * A record's key is its line, and a checksum of its text. When a user mends a file by deleting a line, the records
 * after it move up, and by line alone each would take the idempotency key of another.
 */
export function recordKey(line: number, text: string): number {
  // FNV-1a
  let hash = 0x811c9dc5 | 0;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return line * CHECKSUMS + ((hash >>> 0) % CHECKSUMS);
}

export function lineOfKey(key: SourceKey): number {
  return Math.floor(Number(key) / CHECKSUMS);
}

/** The key of a record that may share its line with an earlier one, as in minified JSON. `index` counts the file's records. */
export function keyOnLine(key: number, index: number): SourceKey {
  return `${key}.${index}`;
}

/** Such as `line 7`. */
export function placeOfKey(key: SourceKey): string {
  const [, index] = String(key).split('.');
  return `line ${lineOfKey(key)}${index ? `, record ${Number(index) + 1}` : ''}`;
}
