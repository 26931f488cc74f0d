import { createHash, type Hash } from 'node:crypto';
import { approximateSize } from '../../core/approximate-size.ts';
import type { Page, SourceContext } from '../../core/channel.ts';
import { encode, whyUnstorable } from '../../core/codec.ts';
import { FatalError, RefusedError } from '../../core/errors.ts';
import { keepable } from '../../core/fault.ts';
import { show } from '../../core/show.ts';
import { slices } from '../../core/slices.ts';

/** Where a reader stands in its messages. */
export interface Progress<T> {
  /** What the function that makes the messages is called with. */
  readonly after?: unknown;
  /** A pass over the messages begins. */
  begin?(): void;
  /** False for a message that has been read before. */
  admits?(message: T): boolean;
  /** The pass has reached its end. */
  end?(): void;
  pageOf(values: T[]): Page<T>;
}

export interface Replayed {
  count: number;
  digest: string;
  /** Of the first message alone, so that other input is refused before much of it has been taken. */
  first: string;
}

/** For messages that are the same on each pass. Those that were read before are checked, and passed over. */
export class Replay<T> implements Progress<T> {
  #position: Replayed | undefined;
  #hash = createHash('sha256');
  /** How many are in the hash. */
  #count = 0;

  constructor(position: Replayed | undefined) {
    this.#position = position;
  }

  begin(): void {
    this.#hash = createHash('sha256');
    this.#count = 0;
  }

  admits(message: T): boolean {
    const position = this.#position;
    if (!position || this.#count >= position.count) return true;
    addTo(this.#hash, [message]);
    const expected = ++this.#count === position.count ? position.digest : this.#count === 1 && position.first;
    if (expected && expected !== digestOf(this.#hash)) throw changed(position, 'other ones');
    return false;
  }

  end(): void {
    if (this.#position && this.#count < this.#position.count) throw changed(this.#position, `only ${this.#count}`);
  }

  pageOf(values: T[]): Page<T> {
    const first = this.#count === 0 ? fingerprintOf(values.slice(0, 1)) : this.#position!.first;
    const bytes = addTo(this.#hash, values);
    const digest = digestOf(this.#hash);
    this.#count += values.length;
    this.#position = { count: this.#count, digest, first };
    return { values, position: this.#position, fingerprint: digest, bytes };
  }
}

function changed({ count }: Replayed, found: string): RefusedError {
  return new RefusedError(
    `from() has read ${count} messages before, but its input now starts with ${found}. Give the same messages to resume, or pass --new-instance to start over. ` +
      'For input that goes on where it left off, give from() a cursor, or live: true',
  );
}

export function fingerprintOf(messages: readonly unknown[]): string {
  const hash = createHash('sha256');
  for (const some of slices(messages, 1000)) addTo(hash, some);
  return digestOf(hash);
}

/** The text is the same however the messages are cut into lists. Returns its length. */
function addTo(hash: Hash, messages: unknown[]): number {
  if (messages.length === 0) return 0;
  const text = encode(whyUnstorable(messages) ? messages.map(keepable) : messages);
  hash.update(text.slice(text.indexOf('[') + 1, -1)).update(',');
  return text.length;
}

function digestOf(hash: Hash): string {
  return hash.copy().digest('base64url');
}

export interface CursorPosition {
  after: unknown;
  /** The key of the first message of all. */
  first: string | undefined;
}

/** For messages whose maker can start after any of them. */
export class Cursor<T> implements Progress<T> {
  readonly #cursorOf: (message: T) => unknown;
  #position: CursorPosition;
  /** Keys that this pass must not give: a maker that ignores its argument would, and so would one that starts at it. */
  #passed: (string | undefined)[] = [];
  #lastKey: string | undefined;

  constructor(cursorOf: (message: T) => unknown, position: CursorPosition | undefined) {
    this.#cursorOf = cursorOf;
    this.#position = position ?? { after: undefined, first: undefined };
  }

  get after(): unknown {
    return this.#position.after;
  }

  begin(): void {
    const { after, first } = this.#position;
    this.#passed = first === undefined ? [] : [first, keyOf(after)];
    this.#lastKey = undefined;
  }

  admits(message: T): boolean {
    const cursor = this.#cursorOf(message);
    if (cursor === undefined || cursor === null || whyUnstorable(cursor))
      throw new FatalError(
        `the cursor of ${show(message)} is ${show(cursor)}, but from() needs one that can be stored`,
      );
    const key = keyOf(cursor);
    if (this.#passed.includes(key))
      throw new FatalError(
        `from() was given the message with the cursor ${show(cursor)} again. Its function must start after the cursor that it is given`,
      );
    if (key === this.#lastKey)
      throw new FatalError(`two messages have the cursor ${show(cursor)}, so from() could not resume between them`);
    this.#lastKey = key;
    return true;
  }

  pageOf(values: T[]): Page<T> {
    const cursors = values.map((message) => this.#cursorOf(message));
    const keys = cursors.map(keyOf);
    this.#position = { after: cursors.at(-1) ?? this.after, first: this.#position.first ?? keys[0] };
    return { values, keys, position: this.#position, bytes: approximateSize(values) };
  }
}

function keyOf(cursor: unknown): string {
  return typeof cursor === 'string' ? cursor : encode(cursor);
}

/** For messages that come once. Nothing is passed over, and a gap can only be reported. */
export function live<T>({ token, log }: SourceContext, isResumed: boolean): Progress<T> {
  if (isResumed)
    log.warn('a live input is read again: messages that had not committed, or that came meanwhile, have been missed');
  let count = 0;
  return {
    // Numbers alone would give a new message the idempotency key of one that was lost.
    pageOf: (values) => ({
      values,
      keys: values.map(() => `${token}-${++count}`),
      position: { token, count },
      bytes: approximateSize(values),
    }),
  };
}
