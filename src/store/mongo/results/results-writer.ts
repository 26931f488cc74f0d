import { randomUUID } from 'node:crypto';
import type { SinkContext, Writer } from '../../../core/channel.ts';
import { decode, encode } from '../../../core/codec.ts';
import { RecordError, RefusedError, type RefusedRow, RowsRefusedError, takenOver } from '../../../core/errors.ts';
import type { ResultsCollection } from '../../../core/store.ts';
import type { MongoConnection } from '../../../mongo/connection.ts';
import type { CappedCollection } from './capped-collection.ts';
import type { FeedRecords, Mark } from './feed-records.ts';
import { Feed } from './feed.ts';
import { LARGEST_RESULT, type ResultDocument, toDocument } from './result-document.ts';

/** A receipt that holds a chunk's results until they are in the capped collection. The lane commits no other till then. */
export interface Outbox {
  author: string;
  sequence: number;
  texts?: string[];
}

export interface Target extends ResultsCollection {
  connection: MongoConnection;
  capped: CappedCollection;
  records: FeedRecords;
}

const BATCH_BYTES = 4 * 1024 * 1024;

/** A capped collection can't be written in a transaction, so results commit to the store, and are fed to it from there. */
export class ResultsWriter implements Writer<unknown, Outbox> {
  readonly #target: Target;
  readonly #lane: string;
  readonly #author: string;
  readonly #feed: Feed;
  /** Those of the outbox that is about to commit. */
  #documents: ResultDocument[] = [];

  constructor(target: Target, { lane, receipt, signal }: SinkContext<Outbox>) {
    this.#target = target;
    this.#lane = lane;
    this.#author = receipt?.author ?? randomUUID();
    this.#feed = new Feed(target.connection, target.records, target.capped, lane, signal);
  }

  /** Prepares the collection, and feeds it what a crash left in the outbox. */
  async recover(outbox: Outbox = { author: this.#author, sequence: 0 }): Promise<void> {
    const { connection, capped, records } = this.#target;
    await connection.guard(async () => {
      // Results of a newer format are refused before anything is written.
      await records.head();
      await capped.adopt(async () => (await records.head()).last);
      this.#check(await this.#feed.mark(), outbox);
    }, capped.place);
    this.#documents = outbox.texts?.map((text) => toDocument(decode(text), text)) ?? [];
    await this.committed(outbox);
  }

  async commit(rows: unknown[], sequence: number): Promise<Outbox> {
    const texts: string[] = [];
    const refused: RefusedRow[] = [];
    this.#documents = [];
    for (const [index, row] of rows.entries()) {
      try {
        const text = encode(row);
        this.#documents.push(this.#fitting(toDocument(row, text)));
        texts.push(text);
      } catch (error) {
        refused.push({ index, error });
      }
    }
    if (refused.length > 0) throw new RowsRefusedError(refused);
    return { author: this.#author, sequence, texts };
  }

  committed(outbox: Outbox): Promise<void> {
    const { author, sequence } = outbox;
    const documents = this.#documents.splice(0);
    return this.#target.connection.guard(async () => {
      for (;;) {
        const mark = await this.#feed.mark();
        if (mark?.author === author && mark.commits > sequence) throw takenOver();
        this.#check(mark, outbox);
        const { commits = 0, extra: start = 0 } = mark ?? {};
        if (commits === sequence) return;
        const end = endOfBatch(documents, start);
        const reached = end === documents.length ? { commits: sequence, extra: 0 } : { commits, extra: end };
        await this.#feed.append(documents.slice(start, end), { lane: this.#lane, author, ...reached });
      }
    }, this.#target.capped.place);
  }

  shorten({ author, sequence }: Outbox): Outbox {
    return { author, sequence };
  }

  close(): void {}

  #fitting(result: ResultDocument): ResultDocument {
    const { name, cap } = this.#target;
    if (result.bytes <= Math.min(cap.maxBytes, LARGEST_RESULT)) return result;
    const limit =
      cap.maxBytes < LARGEST_RESULT
        ? `all of results('${name}') may (maxBytes: ${cap.maxBytes})`
        : `a document in MongoDB may (${LARGEST_RESULT})`;
    throw new RecordError(`the result takes ${result.bytes} bytes, more than ${limit}`);
  }

  /** The collection must have had all commits before the outbox, and no others. */
  #check(mark: Mark | undefined, { author, sequence, texts }: Outbox): void {
    const commits = mark?.commits ?? 0;
    const isForeign = mark !== undefined && mark.author !== author;
    const isInStep = commits === sequence ? !mark?.extra : commits === sequence - 1 && texts !== undefined;
    if (isInStep && !isForeign) return;
    const why = isForeign
      ? 'has results of this job that another store committed. The store is new, or the job also runs on another one, and then each needs parameters of its own'
      : `has had ${commits} commits of this job, but the store counts ${sequence}. ` +
        (commits < sequence
          ? 'The results are in a new database, or older than the store'
          : 'The store is older than the results');
    throw new RefusedError(
      `${this.#target.capped.place} ${why}. Go back to the store and --results that ran together, or pass --new-instance to write everything again`,
    );
  }
}

function endOfBatch(documents: readonly ResultDocument[], start: number): number {
  let end = start + 1;
  for (let bytes = documents[start]!.bytes; end < documents.length; end++) {
    if ((bytes += documents[end]!.bytes) > BATCH_BYTES) break;
  }
  return end;
}
