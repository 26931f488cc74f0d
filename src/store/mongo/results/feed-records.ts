import type { Collection, Db, Document, ServerSessionId } from 'mongodb';
import { checkFormat, FORMAT_VERSION } from '../../format.ts';

/** How much of a lane's results a collection has had. */
export interface Mark {
  lane: string;
  /** Tells the lane from one of the same name in another store. */
  author: string;
  /** Whole commits, and results of the next one. */
  commits: number;
  extra: number;
}

/** The right to copy the head's batch. */
export interface Turn {
  id: string;
  session: ServerSessionId;
}

export interface Head {
  /** The number of the newest result. */
  last: number;
  /** Of the lane that added it. */
  mark?: Mark;
  /** Set while the newest results are in `batch`, and perhaps not yet in the capped collection. */
  turn?: Turn;
  /** Set with `turn`. The cap has room for the batch from this number on, so one of those that is absent was never added. */
  keptFrom?: number;
}

/** A collection's head, under its name, or what it was when a lane last wrote, under both names. */
export interface FeedDocument extends Head {
  _id: string;
  version?: number;
  batch?: Document[];
  kept?: Head;
}

const WITHOUT_BATCH = { projection: { batch: 0 } };

export function feedsOf(db: Db): Collection<FeedDocument> {
  return db.collection('millrace_feeds');
}

/** What Millrace keeps beside one capped collection. */
export class FeedRecords {
  readonly collection: Collection<FeedDocument>;
  readonly #name: string;
  readonly #place: string;

  constructor(db: Db, name: string, place: string) {
    this.collection = feedsOf(db);
    this.#name = name;
    this.#place = place;
  }

  /** It creates nothing. */
  async head(): Promise<Head> {
    return this.#checked(await this.collection.findOne({ _id: this.#name }, WITHOUT_BATCH));
  }

  /** A write is answered only when all that it saw is durable, even if it changes nothing. */
  async durableHead(): Promise<Head> {
    const head = await this.collection.findOneAndUpdate(
      { _id: this.#name },
      { $setOnInsert: { version: FORMAT_VERSION, last: 0 } },
      { ...WITHOUT_BATCH, upsert: true, returnDocument: 'after' },
    );
    return this.#checked(head);
  }

  async markOf(lane: string, { mark }: Head): Promise<Mark | undefined> {
    return mark?.lane === lane ? mark : (await this.collection.findOne({ _id: this.#idOf(lane) }))?.kept?.mark;
  }

  /** Saves the head's mark before another lane's replaces it. Documents compare by their first field, so it never moves back. */
  async keepMark({ last, mark }: Head): Promise<void> {
    if (!mark) return;
    await this.collection.updateOne(
      { _id: this.#idOf(mark.lane) },
      { $max: { kept: { last, mark } } },
      { upsert: true },
    );
  }

  #idOf(lane: string): string {
    return `${this.#name} ${lane}`;
  }

  #checked(head: FeedDocument | null): Head {
    if (head) checkFormat(head.version, this.#place);
    return head ?? { last: 0 };
  }
}
