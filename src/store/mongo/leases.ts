import { randomUUID } from 'node:crypto';
import type { Collection, Db } from 'mongodb';
import type { Fence, Holding } from '../../core/store.ts';
import type { CausalSessions } from './causal-sessions.ts';

interface LeaseDocument {
  _id: string;
  token: number;
  /** Absent after a release. The document stays, so that tokens keep rising. */
  holder?: string;
  expiresAt: Date;
  /** Names the call that made the token. */
  request: string;
}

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

  async renew({ name, token }: Fence, ttl: number): Promise<boolean> {
    const { matchedCount } = await this.#sessions.run((session) =>
      this.#leases.updateOne(
        { _id: name, token, holder: { $exists: true } },
        [{ $set: { expiresAt: { $add: ['$$NOW', ttl] } } }],
        { session },
      ),
    );
    return matchedCount > 0;
  }

  async release({ name, token }: Fence): Promise<void> {
    await this.#sessions.run((session) =>
      this.#leases.updateOne({ _id: name, token }, { $unset: { holder: true } }, { session }),
    );
  }
}
