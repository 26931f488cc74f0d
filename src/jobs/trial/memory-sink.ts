import type { Sink } from '../../core/channel.ts';
import { takenOver } from '../../core/errors.ts';

export interface MemorySinkHooks<T> {
  /** Awaited before the marker is compared. */
  beforeCommit?: (() => unknown) | undefined;
  /** Takes the rows of a commit. If it throws, the commit has not happened. */
  accept(rows: T[]): void;
  /** Awaited after the commit, which holds the flow back. */
  afterCommit?: (() => unknown) | undefined;
}

/** A sink that keeps its markers in memory, and otherwise acts as a database does. */
export function memorySink<T>(identity: string, hooks: MemorySinkHooks<T>): Sink<T, void> {
  const markers = new Map<string, { token: number; sequence: number }>();
  return {
    identity,
    inParallel: true,
    async openWriter({ lane, token }) {
      const found = markers.get(lane) ?? { token, sequence: 0 };
      if (found.token > token) throw takenOver();
      markers.set(lane, { token, sequence: found.sequence });
      return {
        marker: found.sequence,
        async commit(rows, sequence) {
          await hooks.beforeCommit?.();
          const marker = markers.get(lane)!;
          if (marker.token !== token || marker.sequence !== sequence - 1) throw takenOver();
          hooks.accept(rows);
          marker.sequence = sequence;
          await hooks.afterCommit?.();
        },
        close() {},
      };
    },
  };
}
