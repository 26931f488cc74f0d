import type { Source } from '../core/channel.ts';
import { option } from '../core/options.ts';

export type Messages<T> = Iterable<T> | AsyncIterable<T>;

const messagesOption = option.define('an array, an iterable or an async iterable', (value) =>
  typeof value === 'object' && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value)
    ? value
    : undefined,
);

/** A source over messages that the program has or makes. A job that resumes passes over those that it has committed. */
export function from<T>(input: Messages<T> | (() => Messages<T>)): Source<T, number> {
  if (typeof input !== 'function') messagesOption(input, 'the argument of from()');
  return {
    identity: 'from()',
    async openReader(_context, position = 0) {
      const messages = typeof input === 'function' ? input() : input;
      const iterator =
        Symbol.asyncIterator in messages ? messages[Symbol.asyncIterator]() : messages[Symbol.iterator]();
      for (let passed = 0; passed < position; passed++) await iterator.next();
      return {
        async read(max) {
          const values: T[] = [];
          while (values.length < max) {
            const step = iterator.next();
            const { done, value } = step instanceof Promise ? await step : step;
            if (done) break;
            values.push(value);
          }
          position += values.length;
          return values.length === 0 ? 'end' : { values, position };
        },
        close: () => void iterator.return?.(),
      };
    },
  };
}
