import type { ClientSession, Collection } from 'mongodb';
import { after } from '../../core/keyspace.ts';
import { slices } from '../../core/slices.ts';
import type { Entry, KeyRange } from '../../core/store.ts';
import { boundedRows } from '../bounded-rows.ts';
import type { CausalSessions } from './causal-sessions.ts';
import { allOf, KEYS_AT_ONCE, type StateDocument, valueOf } from './state-documents.ts';

export class StateReader {
  readonly #state: Collection<StateDocument>;
  readonly #sessions: CausalSessions;

  constructor(state: Collection<StateDocument>, sessions: CausalSessions) {
    this.#state = state;
    this.#sessions = sessions;
  }

  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    if (keys.length === 0) return [];
    return this.#sessions.run(async (session) => {
      const values = new Map<unknown, string | undefined>();
      for (const some of slices(keys, KEYS_AT_ONCE)) {
        // One more than can be found, so that the server knows when it is done.
        const options = { session, readConcern: 'majority', batchSize: some.length + 1 } as const;
        for (const { _id, value } of await this.#state.find({ _id: { $in: some } }, options).toArray())
          values.set(_id, value ?? (await this.#readLong(_id as string, session)));
      }
      return keys.map((key) => values.get(key));
    });
  }

  async scan({ from, to }: KeyRange, limit: number): Promise<Entry[]> {
    const found = await this.#sessions.run((session) =>
      this.#state
        .find(
          { _id: { $gte: from, $lt: to } },
          { sort: { _id: 1 }, limit, batchSize: limit + 1, singleBatch: true, session, readConcern: 'majority' },
        )
        .toArray(),
    );
    const entries: Entry[] = [];
    for (const { _id, value: short } of boundedRows(found, ({ value }) => value)) {
      const key = _id as string;
      const value = short ?? (await this.#sessions.run((session) => this.#readLong(key, session)));
      if (value !== undefined) entries.push({ key, value });
      else if (entries.length === 0) return this.scan({ from: after(key), to }, limit);
    }
    return entries;
  }

  async scanKeys({ from, to }: KeyRange, limit: number): Promise<string[]> {
    const options = {
      projection: { _id: 1 },
      sort: { _id: 1 },
      limit,
      batchSize: limit + 1,
      readConcern: 'majority',
    } as const;
    const found = await this.#sessions.run((session) =>
      this.#state.find({ _id: { $gte: from, $lt: to } }, { ...options, session }).toArray(),
    );
    return found.map(({ _id }) => _id as string);
  }

  /** From one snapshot, because a commit may have replaced or removed the value since its key was read. */
  async #readLong(key: string, session: ClientSession): Promise<string | undefined> {
    return valueOf(await this.#state.find(allOf([key]), { session, readConcern: 'snapshot' }).toArray());
  }
}
