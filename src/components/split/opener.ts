import { FatalError, RecordError } from '../../core/errors.ts';
import type { Origin } from '../../core/origin.ts';
import { isSource } from '../../core/page.ts';
import { show } from '../../core/show.ts';
import type { Caller } from '../caller.ts';
import { fingerprintOf } from '../from/progress.ts';
import type { Attendant } from '../parking/attendant.ts';
import type { Cut } from './groups.ts';
import { SourceStream, type StreamSettings } from './source-stream.ts';

export type AnyIterator = Iterator<unknown> | AsyncIterator<unknown>;

/** Where a message's next parts come from. */
export type Rest = AnyIterator | SourceStream;

/** Calls a split's function, and takes what it gives to where the message's `cut` left off. */
export class Opener<In> {
  readonly #caller: Caller<In, unknown>;
  readonly #settings: Pick<StreamSettings, 'pageSize' | 'onNews'>;
  readonly #streams = new Set<SourceStream>();
  #isClosed = false;

  constructor(caller: Caller<In, unknown>, settings: Pick<StreamSettings, 'pageSize' | 'onNews'>) {
    this.#caller = caller;
    this.#settings = settings;
  }

  /** The message's parts, or a promise of them. A source comes as a stream that has started to read. */
  begin(message: In, origin: Origin, cut: Cut | undefined, attendant: Attendant): unknown {
    const called = this.#caller.call(message, origin, attendant);
    if (Array.isArray(called)) return called;
    return called instanceof Promise || (cut && isSource(called))
      ? Promise.resolve(called).then((parts) => this.#streamed(parts, origin, cut, attendant))
      : this.#streamed(called, origin, cut, attendant);
  }

  /** Passes over the parts that have been given. */
  async iterate(parts: unknown, origin: Origin, cut: Cut | undefined, attendant: Attendant): Promise<AnyIterator> {
    const { stage } = this.#caller;
    const iterator = iteratorOf(parts);
    const given = cut?.given ?? 0;
    for (let passed = 0; passed < given; passed++) {
      const { done, value } = await this.#caller.step(iterator, origin, attendant);
      if (done) {
        throw new FatalError(
          `${stage.id} now gives ${passed} parts for ${stage.placeOf(origin)}, but ${given} have been committed. An iterator must give the same parts each time`,
        );
      }
      // Parts may hold the time at which they were made, so a difference doesn't prove that they have shifted.
      if (passed === given - 1 && cut!.last !== undefined && cut!.last !== fingerprintOf([value]))
        stage.log.warn(
          `${stage.id} goes on after part ${given} of ${stage.placeOf(origin)}, but its iterator now gives another in that place. If the parts have shifted, some are missed or come twice. Return a source, which keeps its own position`,
        );
    }
    return iterator;
  }

  close(): void {
    this.#isClosed = true;
    for (const stream of this.#streams) stream.close();
  }

  #streamed(parts: unknown, origin: Origin, cut: Cut | undefined, attendant: Attendant): unknown {
    if (!isSource(parts) || this.#isClosed) return parts;
    const caller = this.#caller;
    if (cut && (cut.source ? cut.source.identity !== parts.identity : cut.given > 0)) {
      throw new FatalError(
        `${caller.stage.id} has committed part of ${cut.source?.identity ?? 'an iterator'} for ${caller.stage.placeOf(origin)}, but now gives ${parts.identity}. Give the same source to resume, or pass --new-instance to start over`,
      );
    }
    const stream = new SourceStream(parts, { ...this.#settings, caller, origin, cut, attendant });
    this.#streams.add(stream);
    void stream.closed.then(() => this.#streams.delete(stream));
    return stream;
  }
}

/** Lets go of parts that won't be taken. They are made again later, so a failure to clean up costs nothing. */
export function abandon(rest: Rest | undefined): void {
  if (rest instanceof SourceStream) rest.close();
  else (async () => rest?.return?.())().catch(() => {});
}

export function iteratorOf(parts: unknown): AnyIterator {
  if (typeof parts === 'object' && parts !== null) {
    if (Symbol.asyncIterator in parts) return (parts as AsyncIterable<unknown>)[Symbol.asyncIterator]();
    if (Symbol.iterator in parts) return (parts as Iterable<unknown>)[Symbol.iterator]();
  }
  throw new RecordError(
    `split() was given ${show(parts)}. Return an array, an iterator, an async iterator or a source`,
  );
}
