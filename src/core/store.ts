import type { Sink } from './channel.ts';

/** Millrace's own durable state. Patterns keep theirs in the keyspace, so none needs a method here. */
export interface Store {
  /** Where it is, with no secret in it. */
  readonly location: string;
  /** False if all is gone when the process ends. */
  readonly durable: boolean;
  readonly lanes: Lanes;
  readonly state: State;
  readonly records: Records;
  readonly results: Results;
  close(): Promise<void>;
}

/** The right to commit under one name, until another takes it. */
export interface Fence {
  readonly name: string;
  readonly token: number;
}

export interface Holding {
  token: number;
  holder: string;
  /** By the store's clock. */
  expiresAt: number;
  expired: boolean;
}

export interface Lanes {
  /** Who has the lease, unless it was released or never taken. */
  holding(name: string): Promise<Holding | undefined>;
  /**
   * Takes a lease that is free, has expired or has the token `replacing`, and returns a token above all earlier ones.
   * Tokens follow the clock, so those of a new store outrank the ones that a lost store left in sinks.
   */
  acquire(name: string, holder: string, ttl: number, replacing?: number): Promise<number | undefined>;
  /** Renews those that are still held, and is false if another has taken one. Expiry alone doesn't end a lease. */
  renew(fences: readonly Fence[], ttl: number): Promise<boolean>;
  release(fence: Fence): Promise<void>;
  /** Removes all trace of the released leases whose tokens are below a time, which the store's clock has passed. */
  sweep(before: number): Promise<void>;
  /** Applies all durably, in one transaction. Throws `RunningElsewhereError` if another has taken the lease. */
  commit(fence: Fence, commit: Commit): Promise<void>;
}

export interface Commit {
  /** Values by key. `undefined` deletes. */
  changes: Iterable<readonly [key: string, value: string | undefined]>;
  /** Only for results that have no `sink`. */
  results?: readonly ResultsAppend[];
  /** It must outlive its process, but a power cut may take it back, unless a commit that is not fleeting follows. */
  isFleeting?: boolean;
}

/** One keyspace, in the order of its keys, which are ASCII. */
export interface State {
  get(keys: readonly string[]): Promise<(string | undefined)[]>;
  /** The first entries with `from <= key < to`: at most `limit` and a few megabytes, and none only if there are none. */
  scan(range: KeyRange, limit: number): Promise<Entry[]>;
  /** The first keys of the range, fewer than `limit` only if there are no more. It reads no value. */
  scanKeys(range: KeyRange, limit: number): Promise<string[]>;
}

/** The expiry of a record that must stay. */
export const NEVER = Date.UTC(9999, 0);

/** Small values that any process may change, with no lease. Keys are ASCII. */
export interface Records {
  /** Of a value that starts with `known`, which is ASCII, it may give only that. */
  get(key: string, known?: string): Promise<string | undefined>;
  /** The time by the store's clock, as the last `get` found it to run. */
  now(): number;
  /**
   * False if the value is no longer `expected`. `undefined` is no record. The store may remove it after `expiresAt`.
   * A fleeting change must outlive its process, but needn't outlive a power cut.
   */
  compareAndSet(
    key: string,
    expected: string | undefined,
    value: string | undefined,
    expiresAt: number,
    isFleeting?: boolean,
  ): Promise<boolean>;
}

export interface KeyRange {
  from: string;
  to: string;
}

export interface Entry {
  key: string;
  value: string;
}

export interface ResultsCollection {
  name: string;
  /** The oldest results go until both limits hold. */
  cap: { max: number; maxBytes: number };
}

export interface ResultsAppend extends ResultsCollection {
  values: string[];
}

export interface StoredResult {
  sequence: number;
  value: unknown;
}

export interface Results {
  /** Where they are, with no secret in it. */
  readonly location: string;
  /** The collections that jobs have written to, empty ones included. */
  names(): AsyncGenerator<string>;
  /** The oldest results numbered above `after`, bounded as `scan` is. Numbers start at 1 and leave no gap. */
  read(name: string, after: number, limit: number): Promise<StoredResult[]>;
  /** Set if they can't be written in the store's transaction, and so are written as any outside sink is. */
  readonly sink?: (collection: ResultsCollection) => Sink<unknown>;
}
