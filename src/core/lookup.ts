import type { ChannelContext } from './channel.ts';

/** A place that finds values by their keys, many in one call. It does no I/O until it is opened. */
export interface Lookup<Key, Value> {
  /** The most keys in one `find`. Default 1,000. */
  readonly maxKeys?: number | undefined;
  readonly openFinder: (context: ChannelContext) => Promise<Finder<Key, Value>>;
}

export interface Finder<Key, Value> {
  /**
   * Gives one item for each key, in the same order: its value, or `undefined` if it has none. Keys are distinct, and never
   * null. Calls may overlap, and go on after an outage. After a `RecordError` the keys are tried again in halves, so that
   * only the bad one fails.
   */
  readonly find: (keys: Key[]) => Promise<readonly (Value | undefined)[]>;
  close(): void | Promise<void>;
}
