import { escapePattern } from '../records/escape-pattern.ts';

const SPACE = '[ \\t\\n\\r]*';
const UNESCAPED = String.raw`[^"\\\0-\x1f]*`;

/** Any value but an object, a list or a string with no escape. No text fits two branches, so a search takes linear time. */
const TOKEN = [
  String.raw`-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?`,
  String.raw`"${UNESCAPED}(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})${UNESCAPED})+"`,
  'true|false|null',
].join('|');

/** These bound the pattern, and the stack that a search needs. */
const MAX_VALUES = 500;
const MAX_TEXT = 64 * 1024;

/** V8 refuses a pattern with a run of over 32,767 characters. A key's JSON may be six times as long as the key. */
const MAX_KEY = 1000;

type Container = Record<string, unknown>;

/**
 * Most files give all their records the same keys in the same order. One pattern then both checks a record and finds the
 * text of its values, in a third of the time of parsing it, and with each number's digits as they were written.
 */
export class RecordShape {
  /** For each finder, the group that has its value if that is a string with no escape. The next group has any other token. */
  readonly groups: (number | undefined)[];
  readonly #pattern: RegExp;

  private constructor(numbered: Container, wanted: (number | undefined)[]) {
    const captured = new Map<unknown, number>();
    function patternOf(value: unknown): string {
      if (typeof value === 'number') {
        if (!wanted.includes(value)) return `(?:"${UNESCAPED}"|${TOKEN})`;
        captured.set(value, 2 * captured.size + 1);
        return `(?:"(${UNESCAPED})"|(${TOKEN}))`;
      }
      const members = Object.entries(value as Container).map(
        ([key, child]) => `${escapePattern(JSON.stringify(key))}${SPACE}:${SPACE}${patternOf(child)}${SPACE}`,
      );
      return `\\{${SPACE}${members.join(`,${SPACE}`)}\\}`;
    }
    this.#pattern = new RegExp(`^${patternOf(numbered)}$`);
    this.groups = wanted.map((value) => captured.get(value));
  }

  /** The shape of a record and its text. It has none if it holds a list or a huge key, or if a finder gives an object. */
  static of(record: Container, text: string, finders: ((record: Container) => unknown)[]): RecordShape | undefined {
    let count = 0;
    let isUnfit = false;
    function numbersFor(value: unknown): unknown {
      if (++count > MAX_VALUES || typeof value !== 'object' || value === null) return count;
      if (Array.isArray(value) || Object.keys(value).some((key) => key.length > MAX_KEY)) return (isUnfit = true);
      return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, numbersFor(child)]));
    }
    const numbered = numbersFor(record) as Container;
    if (isUnfit || count > MAX_VALUES || text.length > MAX_TEXT) return undefined;
    const wanted = finders.map((find) => find(numbered));
    if (wanted.some((value) => typeof value === 'object')) return undefined;
    const shape = new RecordShape(numbered, wanted as (number | undefined)[]);
    // The text may repeat a key, or spell it with an escape.
    return shape.match(text) ? shape : undefined;
  }

  /** Null unless the text is valid JSON of this shape. */
  match(text: string): RegExpExecArray | null {
    return text.length > MAX_TEXT ? null : this.#pattern.exec(text);
  }
}
