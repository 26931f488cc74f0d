import { randomUUID } from 'node:crypto';
import type { Collection, Db } from 'mongodb';
import type { Fence, Holding } from '../../core/store.ts';
import type { CausalSessions } from './causal-sessions.ts';

interface LeaseDocument {
  _id: string;
  token: number;
  /** Absent after a release. The document stays, so that tokens keep rising, until it is swept. */
  holder?: string;
  expiresAt: Date;
  /** Names the call that made the token. */
  request: string;
}

const SWEEP_AT_ONCE = 2000;

const IS_EXPIRED = { $lte: ['$expiresAt', '$$NOW'] };

/** Leases, by the server's clock. No transaction touches them, so a renewal neither waits for a commit nor aborts one. */
export class Leases {
  readonly #leases: Collection<LeaseDocument>;
  readonly #sessions: CausalSessions;

  constructor(db: Db, sessions: CausalSessions) {
    this.#leases = db.collection('millrace_leases');
    this.#sessions = sessions;
  }

  async holding(name: string): Promise<Holding | undefined> {
    const projection = { _id: 0, token: 1, holder: 1, expiresAt: { $toLong: '$expiresAt' }, expired: IS_EXPIRED };
    const holding = await this.#sessions.run((session) =>
      this.#leases.findOne<Holding>(
        { _id: name, holder: { $exists: true } },
        { projection, session, readConcern: 'majority' },
      ),
    );
    return holding ?? undefined;
  }

  async acquire(name: string, holder: string, ttl: number, replacing: number | undefined): Promise<number | undefined> {
    const request = randomUUID();
    // The filter of an upsert can't read the clock, so the update decides.
    const isFree = { $or: [{ $not: '$holder' }, IS_EXPIRED, { $eq: ['$token', replacing ?? null] }] };
    const taken = {
      _id: '$_id',
      token: { $max: [{ $add: ['$token', 1] }, { $toLong: '$$NOW' }] },
      holder: { $literal: holder },
      expiresAt: { $add: ['$$NOW', ttl] },
      request,
    };
    const lease = await this.#sessions.run((session) =>
      this.#leases.findOneAndUpdate({ _id: name }, [{ $replaceWith: { $cond: [isFree, taken, '$$ROOT'] } }], {
        upsert: true,
        returnDocument: 'after',
        session,
      }),
    );
    return lease?.request === request ? lease.token : undefined;
  }

  async renew(fences: readonly Fence[], ttl: number): Promise<boolean> {
    if (fences.length === 0) return true;
    const { matchedCount } = await this.#sessions.run((session) =>
      this.#leases.updateMany(
        { $or: fences.map(({ name, token }) => ({ _id: name, token })), holder: { $exists: true } },
        [{ $set: { expiresAt: { $add: ['$$NOW', ttl] } } }],
        { session },
      ),
    );
    return matchedCount === fences.length;
  }

  async release({ name, token }: Fence): Promise<void> {
    await this.#sessions.run((session) =>
      this.#leases.updateOne({ _id: name, token }, { $unset: { holder: true } }, { session }),
    );
  }

  /** `forget` gets their names first, so a sweep that is cut off leaves nothing that the next won't find. */
  async sweep(before: number, forget: (names: string[]) => Promise<void>): Promise<void> {
    const released = { holder: { $exists: false }, token: { $lt: before } };
    const options = { projection: { _id: 1 }, sort: { _id: 1 }, limit: SWEEP_AT_ONCE } as const;
    for (let last: string | undefined = ''; last !== undefined;) {
      const rest = { ...released, _id: { $gt: last } };
      const found = await this.#sessions.run((session) => this.#leases.find(rest, { ...options, session }).toArray());
      const names: string[] = found.map(({ _id }) => _id);
      await forget(names);
      await this.#sessions.run((session) => this.#leases.deleteMany({ ...released, _id: { $in: names } }, { session }));
      last = names[SWEEP_AT_ONCE - 1];
    }
  }
}
