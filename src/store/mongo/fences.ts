import type { ClientSession, Collection, Db, Document, ServerSessionId } from 'mongodb';
import { takenOver } from '../../core/errors.ts';
import type { Fence } from '../../core/store.ts';
import { CODES, serverCodeOf } from '../../mongo/errors.ts';
import { killSessions } from '../../mongo/transaction.ts';
import type { CausalSessions } from './causal-sessions.ts';
import { STATE } from './state-documents.ts';

/** It lies among the state, so that a commit writes both with one command. */
interface FenceDocument {
  _id: { fence: string };
  token: number;
  /** The only session that commits under this token, and so the only one that can keep this document locked. */
  session: ServerSessionId;
  commits: number;
}

interface Raised {
  token: number;
  session: ClientSession;
  /** A session runs one transaction at a time. */
  idle: Promise<unknown>;
}

/** How long a takeover waits for the transaction of the last owner, at first and at most. */
const PATIENCE = { first: 250, most: 16_000 };

/**
 * Each commit writes its lane's fence, and so does a takeover. A commit that only read it would see its snapshot, and
 * could commit after the takeover.
 */
export class Fences {
  readonly #db: Db;
  readonly #fences: Collection<FenceDocument>;
  readonly #sessions: CausalSessions;
  readonly #raised = new Map<string, Raised>();

  constructor(db: Db, sessions: CausalSessions) {
    this.#db = db;
    this.#fences = db.collection(STATE);
    this.#sessions = sessions;
  }

  /** From now on nothing commits under a lower token. False if the fence is at a higher one. */
  async raise(fence: Fence): Promise<boolean> {
    const session = this.#sessions.start();
    let isRaised = false;
    try {
      isRaised = await this.#sessions.run((other) => this.#write(fence, session.id!, other));
      if (!isRaised) return false;
      this.#end(fence.name);
      this.#raised.set(fence.name, { token: fence.token, session, idle: Promise.resolve() });
      return true;
    } finally {
      if (!isRaised) await session.endSession();
    }
  }

  /** Runs `work` on the session of the token, after the work before it. */
  async inTurn({ name, token }: Fence, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const raised = this.#raised.get(name);
    if (raised?.token !== token) throw takenOver();
    const done = raised.idle.then(() => this.#sessions.runOn(raised.session, work));
    raised.idle = done.catch(() => {});
    await done;
  }

  forget({ name, token }: Fence): void {
    if (this.#raised.get(name)?.token === token) this.#end(name);
  }

  /** A commit that finds no fence fails, as one that finds it raised. */
  async sweep(names: readonly string[], before: number): Promise<void> {
    const filter = { _id: { $in: names.map((fence) => ({ fence })) }, token: { $lt: before } };
    await this.#sessions.run((session) => this.#fences.deleteMany(filter, { session }));
  }

  #end(name: string): void {
    const raised = this.#raised.get(name);
    this.#raised.delete(name);
    void raised?.idle.then(() => raised.session.endSession());
  }

  async #write({ name, token }: Fence, committer: ServerSessionId, session: ClientSession): Promise<boolean> {
    for (let maxTimeMS = PATIENCE.first; ; maxTimeMS *= 4) {
      try {
        await this.#fences.updateOne(
          { _id: { fence: name }, token: { $lte: token } },
          { $set: { token, session: committer, commits: 0 } },
          { upsert: true, maxTimeMS, session },
        );
        return true;
      } catch (error) {
        if (serverCodeOf(error) === CODES.duplicateKey) return false;
        if (serverCodeOf(error) !== CODES.maxTimeExpired || maxTimeMS >= PATIENCE.most) throw error;
      }
      // The last owner has stalled or died in a transaction, which the server would keep for a minute.
      const last = await this.#fences.findOne({ _id: { fence: name }, token: { $lt: token } });
      if (last) await killSessions(this.#db, [last.session]);
    }
  }
}

/** The first write of a commit. Its filter fails once another has taken over. */
export function passing({ name, token }: Fence): { filter: Document; update: Document } {
  return { filter: { _id: { fence: name }, token }, update: { $inc: { commits: 1 } } };
}
