import type { Source } from '../core/channel.ts';

/** A source over a list, to which messages may be added while it is polled. */
export function memorySource<T>(messages: readonly T[], identity: string = 'the input'): Source<T, number> {
  return {
    identity,
    async openReader(_context, position = 0) {
      return {
        async read(max) {
          const values = messages.slice(position, position + max);
          position += values.length;
          return values.length === 0 ? 'end' : { values, position };
        },
        close() {},
      };
    },
  };
}
