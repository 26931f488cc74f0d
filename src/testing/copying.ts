import type { Source } from '../core/channel.ts';
import { decode, encode, whyUnstorable } from '../core/codec.ts';

/** A real source gives new objects at each reading, so a flow that changes its messages must not change the test's. */
export function copying(source: Source<unknown, number>): Source<unknown, number> {
  return {
    ...source,
    async openReader(context, position) {
      const reader = await source.openReader(context, position);
      return {
        ...reader,
        async read(max) {
          const page = await reader.read(max);
          return typeof page === 'string' ? page : { ...page, values: page.values.map(copyOf) };
        },
      };
    },
  };
}

function copyOf(message: unknown): unknown {
  return typeof message === 'object' && !whyUnstorable(message) ? decode(encode(message)) : message;
}
