import type { Sink } from '../core/channel.ts';

/** A sink that keeps nothing, for a flow that only checks its input, or whose functions do its work. */
export function nowhere(): Sink<unknown, void> {
  return {
    identity: 'nowhere',
    inParallel: true,
    keepsNothing: true,
    openWriter: async () => ({ commit: async () => {}, close: async () => {} }),
  };
}
