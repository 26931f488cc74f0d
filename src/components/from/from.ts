import type { Reader, Source, SourceContext } from '../../core/channel.ts';
import { FatalError, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { Cursor, type CursorPosition, fingerprintOf, live, type Progress, Replay, type Replayed } from './progress.ts';
import { type Messages, messagesOption, Stream } from './stream.ts';

export interface FromOptions {
  /** The messages come only once, as events do. Those that have not committed when the flow stops are missed. */
  live?: boolean;
  /** How many messages of an Observable may wait for the flow. One more fails it. Default 100,000. */
  buffer?: number;
}

export interface CursorOptions<T, Position> extends Omit<FromOptions, 'live'> {
  /** A value of the message's own, such as its id. The function is given the last that has committed. */
  cursor: (message: T) => Position;
}

const fromOptions = option.object({
  live: option.withDefault(option.boolean, false),
  buffer: option.withDefault(option.wholeNumber(1), 100_000),
  cursor: option.optional(option.function),
});

/** A live input that is quiet for this many milliseconds has nothing for now, which ends a `--drain`. */
const QUIET = 1000;

type Maker<T> = (after?: unknown) => Messages<T> | PromiseLike<Messages<T>>;

/** A source over an array, an iterable, an async iterable or an Observable, or over a function that makes one. */
export function from<T, Position>(
  open: (after: Position | undefined) => Messages<T> | PromiseLike<Messages<T>>,
  options: CursorOptions<T, Position>,
): Source<T>;
export function from<T>(input: readonly T[], options?: FromOptions): Source<T>;
export function from<T>(
  input: Messages<T> | (() => Messages<T> | PromiseLike<Messages<T>>),
  options?: FromOptions,
): Source<T>;
export function from<T>(input: Messages<T> | Maker<T>, options?: unknown): Source<T> {
  const { live: isLive, buffer, cursor } = fromOptions(options, 'from()');
  const isMade = typeof input === 'function';
  if (!isMade) messagesOption(input, 'the first argument of from()');
  if (cursor && (isLive || !isMade))
    throw new RefusedError('from() with a cursor needs a function that starts after it, and is not live');
  const isUsedUp = !isMade && isReadOnce(input);
  let hasOpened = false;

  function progressOf(context: SourceContext, position: unknown): Progress<T> {
    if (isLive) return live(context, hasOpened || position !== undefined);
    return cursor
      ? new Cursor(cursor as (message: T) => unknown, position as CursorPosition | undefined)
      : new Replay(position as Replayed | undefined);
  }

  return {
    identity: `from(${isLive ? 'live' : cursor ? 'cursor' : ''})`,
    ...(Array.isArray(input) && !isLive && { fingerprint: async () => fingerprintOf(input) }),
    async openReader(context, position) {
      if (context.partition && (isUsedUp || isLive)) {
        throw new RefusedError(
          "from() was given messages that come only once, so partitions can't each read them. Give it a function that makes them anew, and no live option",
        );
      }
      if (hasOpened && isUsedUp) {
        throw new FatalError(
          'from() has to start again, but was given an iterator or a stream, which can be read only once. Give it a function that makes one',
        );
      }
      const progress = progressOf(context, position);
      hasOpened = true;
      const make: Maker<T> = isMade ? input : () => input;
      const isAskedAgain = context.polling && (isMade || (Symbol.iterator in input && !isUsedUp && !isLive));
      const patience = isLive && context.polling ? QUIET : undefined;
      const reader = new PassReader(make, progress, { buffer, patience, isAskedAgain, isNew: position === undefined });
      await reader.begin();
      return reader;
    },
  };
}

/** An iterator is its own iterable, and a stream of Node's or of the web has one place too. */
function isReadOnce(messages: object): boolean {
  return !('subscribe' in messages) && ['next', 'read', 'getReader'].some((method) => method in messages);
}

interface PassSettings {
  buffer: number;
  patience: number | undefined;
  /** Whether a read after the end makes another pass, for what has been added. */
  isAskedAgain: boolean;
  isNew: boolean;
}

class PassReader<T> implements Reader<T> {
  readonly #make: Maker<T>;
  readonly #progress: Progress<T>;
  readonly #settings: PassSettings;
  #stream: Stream<T> | undefined;
  #hasPosition: boolean;
  #isClosed = false;

  constructor(make: Maker<T>, progress: Progress<T>, settings: PassSettings) {
    this.#make = make;
    this.#progress = progress;
    this.#settings = settings;
    this.#hasPosition = !settings.isNew;
  }

  async begin(): Promise<Stream<T>> {
    const progress = this.#progress;
    const messages = messagesOption(await this.#make(progress.after), 'what the function of from() returns');
    progress.begin?.();
    const admits = (message: T): boolean => progress.admits?.(message) ?? true;
    this.#stream = new Stream(messages as Messages<T>, { buffer: this.#settings.buffer, admits });
    if (this.#isClosed) this.#stream.close();
    return this.#stream;
  }

  async read(max: number): ReturnType<Reader<T>['read']> {
    const stream = this.#stream ?? (await this.begin());
    const values = await stream.read(max, this.#settings.patience);
    if (values === 'idle' || this.#isClosed) return 'idle';
    if (values === 'end') {
      this.#progress.end?.();
      if (this.#settings.isAskedAgain) this.#stream = undefined;
      // An empty input leaves a page too, so that it has a fingerprint.
      if (this.#hasPosition || this.#settings.isAskedAgain) return 'end';
    }
    this.#hasPosition = true;
    return { ...this.#progress.pageOf(values === 'end' ? [] : values), isLatest: stream.isCaughtUp };
  }

  close(): void {
    this.#isClosed = true;
    this.#stream?.close();
  }
}
