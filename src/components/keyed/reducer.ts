import { decode, encode, whyUnstorable } from '../../core/codec.ts';
import { FatalError, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { changesNothing } from '../changes-nothing.ts';
import { deepCopy } from '../copy-message.ts';
import { answerOf } from '../user-code.ts';

export interface ReduceOptions<T, Value> {
  /** Returns the group's value with one more message in it. It may change the value that it is given. */
  reduce: (value: Value, message: T) => Value;
  /** Each group starts from a copy of this. */
  initial: Value;
}

export const reduceOptions = {
  reduce: option.optional(option.function),
  initial: option.anything,
};

export interface Reduced {
  value?: unknown;
}

/** Folds a group's messages into one value, so that the group takes no more room than that. */
export class Reducer {
  readonly #reduce: (value: unknown, message: unknown) => unknown;
  /** Returns a copy of the first value. */
  readonly initial: () => unknown;
  /** For each object that `reduce` may have changed since it was stored: what it was, and what has gone into it. */
  readonly #history = new Map<Reduced, { start: string; messages: unknown[] }>();

  private constructor(reduce: (value: unknown, message: unknown) => unknown, initial: unknown) {
    this.#reduce = changesNothing(reduce) ? reduce : (value, message) => reduce(value, deepCopy(message));
    const text = encode(initial);
    this.initial = typeof initial === 'object' ? () => decode(text) : () => initial;
  }

  /** Checks the options, and returns a maker of reducers if they ask for one. */
  static for(label: string, { reduce, initial }: { reduce?: unknown; initial?: unknown }): (() => Reducer) | undefined {
    if (reduce === undefined && initial === undefined) return undefined;
    if (reduce === undefined || initial === undefined)
      throw new RefusedError(`${label} needs both reduce and initial, or neither. initial may be null`);
    const error = whyUnstorable(initial);
    if (error) throw new RefusedError(`${label}: initial: ${error.message}`);
    return () => new Reducer(reduce as () => unknown, initial);
  }

  next(value: unknown, message: unknown): unknown {
    const next = answerOf('reduce', this.#reduce(value, message));
    if (next === undefined) throw new FatalError('reduce returned nothing. It must return the value');
    return next;
  }

  /** Adds the message, and returns what `then` makes of the new value. If either throws, the group is as it was. */
  add<Result>(group: Reduced, message: unknown, then: (value: unknown) => Result): Result {
    const { value } = group;
    let history = this.#history.get(group);
    if (!history && typeof value === 'object' && value !== null)
      this.#history.set(group, (history = { start: encode(checkReduced(value)), messages: [] }));
    try {
      const next = this.next(value, message);
      const result = then(next);
      group.value = next;
      history?.messages.push(message);
      return result;
    } catch (error) {
      if (history) group.value = history.messages.reduce((sum, each) => this.next(sum, each), decode(history.start));
      this.#history.delete(group);
      throw error;
    }
  }

  /** No group that it has seen will be added to again. */
  forget(): void {
    this.#history.clear();
  }
}

/** A value that can't be stored is the flow's fault, and not that of the message that happened to come last. */
export function checkReduced(value: unknown, where?: () => string): unknown {
  const error = whyUnstorable(value);
  if (error)
    throw new FatalError(`${where ? `${where()}: ` : ''}reduce made a value that can't be kept: ${error.message}`);
  return value;
}
