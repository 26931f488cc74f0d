import { FatalError, LockedError, RunningElsewhereError } from '../../core/errors.ts';
import { type PackedError, packError, unpackError } from '../../core/packed-error.ts';
import type { Fence, Store } from '../../core/store.ts';

/*
 * A thread uses its parent's store, by messages. So any store serves, also one in memory, and the partitions' commits
 * share its connections and its syncs.
 */

export interface StoreCall {
  id: number;
  area: 'lanes' | 'state' | 'records';
  method: string;
  args: unknown[];
}

export interface StoreReply {
  id: number;
  value?: unknown;
  error?: PackedError;
  /** How far the store's clock is ahead of this machine's. */
  clockAhead: number;
}

export type StoreFacts = Pick<Store, 'location' | 'durable'>;

/** The parent's end. */
export class StoreServer {
  readonly #store: Store;
  /** The tokens of the leases that the thread has, by their names. */
  readonly #held = new Map<string, number>();
  readonly #calls = new Set<Promise<unknown>>();

  constructor(store: Store) {
    this.#store = store;
  }

  answer(call: StoreCall): Promise<StoreReply> {
    const reply = this.#make(call)
      .then(
        (value) => ({ value }),
        (error: unknown) => ({ error: packError(error) }),
      )
      .then((outcome) => ({ id: call.id, ...outcome, clockAhead: this.#store.records.now() - Date.now() }))
      .finally(() => this.#calls.delete(reply));
    this.#calls.add(reply);
    return reply;
  }

  /** For a thread that has ended. Its leases name this process, so nobody could tell that their holder is gone. */
  async close(): Promise<void> {
    await Promise.all(this.#calls);
    await Promise.allSettled([...this.#held].map(([name, token]) => this.#store.lanes.release({ name, token })));
  }

  async #make({ area, method, args }: StoreCall): Promise<unknown> {
    const value = await (this.#store[area] as unknown as Record<string, Function>)[method]!(...args);
    if (method === 'acquire' && value !== undefined) this.#held.set(args[0] as string, value as number);
    if (method === 'release') this.#held.delete((args[0] as Fence).name);
    return value;
  }
}

/** The thread's end. */
export function storeClient(
  facts: StoreFacts,
  send: (call: StoreCall) => void,
): { store: Store; hear: (reply: StoreReply) => void } {
  const waiting = new Map<number, (reply: StoreReply) => void>();
  let calls = 0;
  let clockAhead = 0;

  async function call<T>(area: StoreCall['area'], method: string, ...args: unknown[]): Promise<T> {
    const id = calls++;
    const { value, error } = await new Promise<StoreReply>((resolve) => {
      waiting.set(id, resolve);
      send({ id, area, method, args });
    });
    if (error) throw unpackError(error, [RunningElsewhereError, LockedError]);
    return value as T;
  }

  const plain = ({ name, token }: Fence): Fence => ({ name, token });
  const notHere = (): never => {
    throw new FatalError("results can't be read on a partition's thread");
  };
  const store: Store = {
    ...facts,
    lanes: {
      holding: (name) => call('lanes', 'holding', name),
      acquire: (...args) => call('lanes', 'acquire', ...args),
      renew: (fences, ttl) => call('lanes', 'renew', fences.map(plain), ttl),
      release: (fence) => call('lanes', 'release', plain(fence)),
      sweep: (before) => call('lanes', 'sweep', before),
      commit: (fence, commit) => call('lanes', 'commit', plain(fence), { ...commit, changes: [...commit.changes] }),
    },
    state: {
      get: (keys) => call('state', 'get', keys),
      scan: (range, limit) => call('state', 'scan', range, limit),
      scanKeys: (...args) => call('state', 'scanKeys', ...args),
    },
    records: {
      get: (key) => call('records', 'get', key),
      now: () => Date.now() + clockAhead,
      compareAndSet: (...args) => call('records', 'compareAndSet', ...args),
    },
    results: { location: facts.location, names: notHere, read: notHere },
    close: async () => {},
  };
  return {
    store,
    hear(reply) {
      ({ clockAhead } = reply);
      waiting.get(reply.id)!(reply);
      waiting.delete(reply.id);
    },
  };
}
