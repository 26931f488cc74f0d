import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { ClientSession, Collection, Document } from 'mongodb';
import { FatalError, messageOf, OutageError } from '../../../core/errors.ts';
import type { MongoConnection } from '../../../mongo/connection.ts';
import { CODES, isDocumentFault, serverCodeOf } from '../../../mongo/errors.ts';
import { killSessions } from '../../../mongo/transaction.ts';
import type { CappedCollection } from './capped-collection.ts';
import { type FeedDocument, type FeedRecords, type Head, type Mark, type Turn } from './feed-records.ts';
import type { ResultDocument } from './result-document.ts';

/** Another job's batch is left to it for this long. Then its process has probably died or stalled. */
const PATIENCE = 5000;
const LOOK_EVERY = 10;

/**
 * For the writes on both sides of a copy, which is durable and makes all before it so. If the first is lost, the copy
 * finds nothing and the last says so. If the last is lost, the batch is finished again, which adds nothing.
 */
const UNSYNCED = { writeConcern: { w: 1, journal: false } };

/**
 * Adds results to a capped collection, each once, with no transaction.
 *
 * One compare-and-set on the collection's head numbers a batch, stores it and moves its lane's mark. The server then
 * copies it from there. A process that wakes from a pause thus sends no results, only a request that no longer matches.
 * Whoever finds a batch that was left behind finishes it.
 */
export class Feed {
  readonly #connection: MongoConnection;
  readonly #records: FeedRecords;
  readonly #heads: Collection<FeedDocument>;
  readonly #capped: CappedCollection;
  readonly #lane: string;
  readonly #signal: AbortSignal;
  /** As last seen with no batch in it. If it has moved on since, the next append fails. */
  #head: Head | undefined;

  constructor(
    connection: MongoConnection,
    records: FeedRecords,
    capped: CappedCollection,
    lane: string,
    signal: AbortSignal,
  ) {
    this.#connection = connection;
    this.#records = records;
    this.#heads = records.collection;
    this.#capped = capped;
    this.#lane = lane;
    this.#signal = signal;
  }

  /** How far the lane has got. All results up to there are in the capped collection, or have been. */
  async mark(): Promise<Mark | undefined> {
    this.#head ??= await this.#settle();
    return this.#records.markOf(this.#lane, this.#head);
  }

  /** Adds documents after the mark that was last returned, unless another process gets in first. `mark` tells which. */
  async append(results: readonly ResultDocument[], mark: Mark): Promise<void> {
    const documents = results.map(({ document }) => document);
    const head = this.#head!;
    this.#head = undefined;
    if (head.mark?.lane !== this.#lane) await this.#records.keepMark(head);
    for (const [index, document] of documents.entries()) document._id = head.last + index + 1;
    const next = { last: head.last + documents.length, mark };
    const keptFrom = next.last + 1 - this.#capped.roomFor(results.map(({ bytes }) => bytes));
    await this.#withTurn(async (turn, session) => {
      const [{ matchedCount }] = await Promise.all([
        this.#heads.updateOne(
          { _id: this.#capped.name, last: head.last },
          { $set: { ...next, turn, keptFrom, batch: documents } },
          UNSYNCED,
        ),
        this.#capped.ensure(),
      ]);
      if (matchedCount > 0 && (await this.#copy(turn, {}, session))) this.#head = next;
    });
  }

  /** Waits until the head holds no batch. */
  async #settle(): Promise<Head> {
    let watched: { id: string; since: number } | undefined;
    for (;;) {
      const head = await this.#records.durableHead();
      const { turn, mark } = head;
      if (!turn) return head;
      if (watched?.id !== turn.id) watched = { id: turn.id, since: performance.now() };
      if (mark?.lane === this.#lane || performance.now() - watched.since > PATIENCE) await this.#finish(turn, head);
      else await setTimeout(LOOK_EVERY);
      this.#signal.throwIfAborted();
    }
  }

  async #finish(left: Turn, { last, keptFrom = last + 1 }: Head): Promise<void> {
    await this.#withTurn(async (turn, session) => {
      const { matchedCount } = await this.#heads.updateOne(this.#during(left), { $set: { turn } });
      if (matchedCount === 0) return;
      // A copy that is still running could add again what this one has added, once the cap has removed it.
      await killSessions(this.#connection.db, [left.session]);
      await this.#capped.ensure();
      // `$merge` goes on past a result that an index refuses, so some below the newest may be missing too.
      const copied = Math.min(await this.#capped.newest(last), keptFrom - 1);
      await this.#copy(turn, { _id: { $gt: copied, $nin: await this.#capped.numbers(keptFrom, last) } }, session);
    });
  }

  /** Copies the results that match, and empties the head. False if another has taken the turn. */
  async #copy(turn: Turn, filter: Document, session: ClientSession): Promise<boolean> {
    const pipeline = [
      { $match: this.#during(turn) },
      { $unwind: '$batch' },
      { $replaceWith: '$batch' },
      { $match: filter },
      // Any other mode upserts, which would read a name with a dot as a path.
      { $merge: { into: this.#capped.name, whenMatched: 'fail' } },
    ];
    try {
      await this.#heads.aggregate(pipeline, { session }).toArray();
    } catch (error) {
      const { place } = this.#capped;
      if (serverCodeOf(error) === CODES.duplicateKey)
        throw new OutageError(`another process was writing the same results to ${place}`, { cause: error });
      if (!isDocumentFault(serverCodeOf(error))) throw error;
      throw new FatalError(
        `${place} has an index that refuses a result which has committed. Drop the index, and run again to resume. The server says: ${messageOf(error)}`,
        { cause: error },
      );
    }
    const { matchedCount } = await this.#heads.updateOne(
      this.#during(turn),
      { $unset: { turn: true, keptFrom: true, batch: true } },
      UNSYNCED,
    );
    return matchedCount > 0;
  }

  #during(turn: Turn): Document {
    return { _id: this.#capped.name, 'turn.id': turn.id };
  }

  #withTurn(work: (turn: Turn, session: ClientSession) => Promise<void>): Promise<void> {
    return this.#connection.client.withSession((session) => work({ id: randomUUID(), session: session.id! }, session));
  }
}
