import { setImmediate } from 'node:timers/promises';
import { lastMarkOf, type Mark, type MarkedRows, type OrderedRows } from './ordered-rows.ts';

/** Gives rows in their order, and has a server fetch the next page while the flow works on this one. */
export class ReadAhead<T> {
  readonly #source: OrderedRows<T>;
  #after: Mark | undefined;
  #ahead: Promise<MarkedRows<T>> | undefined;

  constructor(source: OrderedRows<T>, after: Mark | undefined) {
    this.#source = source;
    this.#after = after;
  }

  /** At most `max`, and none only at the end. */
  async next(max: number): Promise<MarkedRows<T>> {
    const fetched = await (this.#ahead ?? this.#source.rows({ after: this.#after }, max));
    const { length } = fetched.values;
    if (length > max) {
      this.#ahead = Promise.resolve(part(fetched, max, length));
      return part(fetched, 0, max);
    }
    this.#after = lastMarkOf(fetched) ?? this.#after;
    this.#ahead = undefined;
    if (length === 0 || this.#source.isLocal) return fetched;
    this.#ahead = this.#source.rows({ after: this.#after }, max);
    // Its failure is met when it is awaited, unless the reader has stopped by then.
    this.#ahead.catch(() => {});
    // This lets the request go out before the flow keeps the thread busy.
    await setImmediate();
    return fetched;
  }
}

function part<T>({ values, marks, keys, bytes }: MarkedRows<T>, start: number, end: number): MarkedRows<T> {
  return {
    values: values.slice(start, end),
    marks: marks.slice(start, end),
    keys: keys.slice(start, end),
    bytes: (bytes * (end - start)) / values.length,
  };
}
