import { escapePattern } from '../records/escape-pattern.ts';

const SPACE = String.raw`[ \t\r\n]*`;

/** A string with no escape, and a number with no exponent or a word. */
const STRING = String.raw`"([^"\\\0-\x1f]*)"`;
const BARE = String.raw`(-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false|null)`;

const MAX_KEYS = 200;

/**
 * Most files repeat the same keys in each record. This matches the text of objects that have the keys of the given one,
 * and only simple values, which is faster than parsing them and keeps their digits. The value of the key at an index
 * is in the group `2 * index + 1` if it is a string, and in the next one if not.
 */
export function flatShape(keys: readonly string[]): RegExp | undefined {
  if (keys.length === 0 || keys.length > MAX_KEYS) return undefined;
  const members = keys.map((key) => `${escapePattern(JSON.stringify(key))}${SPACE}:${SPACE}(?:${STRING}|${BARE})`);
  return new RegExp(`^\\{${SPACE}${members.join(`${SPACE},${SPACE}`)}${SPACE}\\}$`);
}
