import { Binary, type ClientSession, type Collection, type Db } from 'mongodb';
import { after } from '../../core/keyspace.ts';
import type { Commit, Entry, KeyRange } from '../../core/store.ts';
import { boundedRows } from '../bounded-rows.ts';
import type { CausalSessions } from './causal-sessions.ts';

/** A key with its value, a key whose value is too long for that, or a piece of such a value. */
interface StateDocument {
  /** The id of a piece is no text, so no range of keys holds it. */
  _id: string | { key: string; index: number };
  value?: string;
  pieceOf?: string;
  bytes?: Binary;
}

export interface Writes {
  keys: string[];
  documents: StateDocument[];
}

/** In characters for a value, and in bytes for a piece. A character takes up to three bytes, and a document 16 MB. */
const LONGEST = 4 * 1024 * 1024;

/** A command may take 16 MB too. */
const KEYS_AT_ONCE = 5000;

export class StateCollection {
  readonly #state: Collection<StateDocument>;
  readonly #sessions: CausalSessions;

  constructor(db: Db, sessions: CausalSessions) {
    this.#state = db.collection('millrace_state');
    this.#sessions = sessions;
  }

  async create(): Promise<void> {
    await this.#state.createIndex({ pieceOf: 1 }, { sparse: true });
  }

  async get(keys: readonly string[]): Promise<(string | undefined)[]> {
    if (keys.length === 0) return [];
    return this.#sessions.run(async (session) => {
      const values = new Map<unknown, string | undefined>();
      for (const some of slices(keys)) {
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
    for (const { _id, value: short } of boundedRows(found)) {
      const key = _id as string;
      const value = short ?? (await this.#sessions.run((session) => this.#readLong(key, session)));
      if (value !== undefined) entries.push({ key, value });
      else if (entries.length === 0) return this.scan({ from: after(key), to }, limit);
    }
    return entries;
  }

  writesOf(changes: Commit['changes']): Writes {
    const last = new Map(changes);
    const documents: StateDocument[] = [];
    for (const [key, value] of last) {
      if (value === undefined) continue;
      if (value.length <= LONGEST) documents.push({ _id: key, value });
      else documents.push({ _id: key }, ...piecesOf(key, Buffer.from(value)));
    }
    return { keys: [...last.keys()], documents };
  }

  /** One delete and one insert take the server far less time than an upsert for each key. */
  async apply({ keys, documents }: Writes, session: ClientSession): Promise<void> {
    for (const some of slices(keys)) await this.#state.deleteMany(allOf(some), { session });
    if (documents.length > 0) await this.#state.insertMany(documents, { session });
  }

  /** From one snapshot, because a commit may have replaced or removed the value since its key was read. */
  async #readLong(key: string, session: ClientSession): Promise<string | undefined> {
    const found = await this.#state.find(allOf([key]), { session, readConcern: 'snapshot' }).toArray();
    if (found.length <= 1) return found[0]?.value;
    const pieces: Uint8Array[] = [];
    for (const { _id, bytes } of found) if (typeof _id === 'object') pieces[_id.index] = bytes!.value();
    return Buffer.concat(pieces).toString();
  }
}

function allOf(keys: string[]): object {
  return { $or: [{ _id: { $in: keys } }, { pieceOf: { $in: keys } }] };
}

function piecesOf(key: string, bytes: Buffer): StateDocument[] {
  return Array.from({ length: Math.ceil(bytes.length / LONGEST) }, (_, index) => ({
    _id: { key, index },
    pieceOf: key,
    bytes: new Binary(bytes.subarray(index * LONGEST, (index + 1) * LONGEST)),
  }));
}

function* slices(keys: readonly string[]): Generator<string[]> {
  for (let start = 0; start < keys.length; start += KEYS_AT_ONCE) yield keys.slice(start, start + KEYS_AT_ONCE);
}
