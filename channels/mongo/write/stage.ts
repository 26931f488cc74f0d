import { FatalError, RecordError, RefusedError, type SinkContext } from 'millrace';
import { messageOf } from 'millrace/kit';
import {
  type AnyBulkWriteOperation,
  type Binary,
  BSON,
  type ClientSession,
  type Collection,
  type Document,
  type UpdateFilter,
} from 'mongodb';
import { deserialize } from '../driver.ts';
import { uniqueKeys } from '../indexes.ts';
import type { CollectionSettings } from '../options.ts';
import type { Place } from '../place.ts';
import { insertsOf } from './insert-writing.ts';
import { describeKey, findByKeys, hasKey } from './keys.ts';
import { createLikeness, dropAll, tagOf } from './likeness.ts';
import type { Marker, MarkerDocument } from './marker.ts';
import { send, tooLarge } from './send.ts';
import { prepareSwap, swap } from './swap.ts';
import { TooLargeError, type Transactions } from './transactions.ts';
import { refuseAny, type Write } from './writing.ts';

export interface Staging extends Pick<CollectionSettings, 'mode' | 'allowEmpty'> {
  /** For `replace`: the documents that go. */
  replaced: Document | undefined;
}

/** Each number keeps its BSON type on the way out of the stage. */
const UNCHANGED = { promoteValues: false, bsonRegExp: true };

const PUBLISH_AT_ONCE = 10_000;

/**
 * Where an atomic write's rows wait. New documents wait as they are, in a collection with the target's rules, so that a
 * bad one is refused with its chunk. Keyed writes wait as a list of operations.
 */
export class Stage {
  readonly collection: Collection;
  readonly #place: Place;
  readonly #marker: Marker;
  readonly #transactions: Transactions;
  readonly #staging: Staging;
  readonly #holdsDocuments: boolean;
  readonly #replacesAll: boolean;
  #uniqueKeys: string[][] = [];
  #isPublished = false;
  /** Whether the stage has been found to have all of its rows. */
  #isWhole = false;
  #swaps: string | undefined;

  constructor(place: Place, marker: Marker, transactions: Transactions, staging: Staging, context: SinkContext) {
    this.collection = place.db.collection(prefixOf(place, context) + tagOf(context.lane));
    this.#place = place;
    this.#marker = marker;
    this.#transactions = transactions;
    this.#staging = staging;
    this.#holdsDocuments = staging.mode === 'insert' || staging.mode === 'replace';
    this.#replacesAll = staging.replaced !== undefined && Object.keys(staging.replaced).length === 0;
  }

  /** Drops the stages of this job's earlier instances, which can no longer go on. */
  static async dropSuperseded(place: Place, marker: Marker, context: SinkContext): Promise<void> {
    const names = await place.namesWith(prefixOf(place, context));
    const others = names.filter((name) => !name.endsWith(tagOf(context.lane)));
    // A drop waits for open transactions.
    if (others.length > 0) await marker.endPredecessors();
    await dropAll(place, others);
  }

  async open({ isPublished = false, swaps, sequence }: MarkerDocument): Promise<void> {
    const name = this.collection.collectionName;
    this.#isPublished = isPublished;
    this.#swaps = swaps;
    if (isPublished) return;
    this.#uniqueKeys = uniqueKeys(await this.#place.indexes());
    if (sequence > 0) {
      if (!(await this.#place.info(name))) throw this.#damaged('is gone');
      return;
    }
    await dropAll(this.#place, [name]);
    await (this.#holdsDocuments ? createLikeness(this.#place, name) : this.#place.create(name));
  }

  /** What a commit of this many rows notes in the marker. */
  counting(rows: number): UpdateFilter<MarkerDocument> {
    if (this.#isPublished)
      throw new RefusedError(
        `the job has published its rows in ${this.#place.label}, and its input has grown since. Pass --new-instance to write it all again`,
      );
    return { $set: { stagedFor: this.#staging.mode }, $inc: { staged: rows } };
  }

  /** The writes to the stage that stand for these writes to the target. */
  async writesFor(writes: Write[], sequence: number, session: ClientSession): Promise<Write[]> {
    if (this.#holdsDocuments) {
      await this.#refuseTaken(writes, session);
      return writes;
    }
    refuseAny(tooLarge(writes).map(([index, message]) => ({ index, error: new RecordError(message) })));
    const first = BigInt(sequence) << 32n;
    return insertsOf(
      writes.map(({ operation, row }) => ({ _id: first + BigInt(row), operation: BSON.serialize(operation) })),
    );
  }

  /** Shows all rows at once, unless that has been done. */
  async publish(): Promise<void> {
    const name = this.collection.collectionName;
    if (!this.#isPublished) await this.#publishInTransaction().catch((error: unknown) => this.#decideToSwap(error));
    if (this.#swaps) await swap(this.#place, name, this.#swaps);
    await dropAll(this.#place, [name]);
  }

  #publishInTransaction(): Promise<void> {
    const { label, collection, limits } = this.#place;
    const { replaced, allowEmpty } = this.#staging;
    return this.#transactions.run('write less at once', async (session) => {
      const { staged = 0 } = await this.#marker.update({ $set: { isPublished: true } }, session);
      if (replaced && staged === 0 && !allowEmpty)
        throw new RefusedError(
          `the input has no rows, so nothing in ${label} was replaced. To let it delete what is there, set allowEmpty: true`,
        );
      const found = await this.collection.countDocuments({}, { session });
      if (found !== staged) throw this.#damaged(`has ${found} of its ${staged} rows`);
      this.#isWhole = true;
      if (replaced) await collection.deleteMany(replaced, { ...limits, session });
      await this.#copy(session);
    });
  }

  /** A rename has no limit, but ends the collection's change streams, so it is the last resort. */
  async #decideToSwap(error: unknown): Promise<void> {
    if (error instanceof TooLargeError && this.#replacesAll && this.#isWhole)
      this.#swaps = await prepareSwap(this.#place, this.collection.collectionName);
    if (!this.#swaps) throw error;
    await this.#marker.update({ $set: { isPublished: true, swaps: this.#swaps } });
  }

  async #copy(session: ClientSession): Promise<void> {
    const options = { raw: true, session, batchSize: PUBLISH_AT_ONCE };
    const cursor = this.collection.find<Uint8Array>({}, options).sort({ _id: 1 });
    let copied = 0;
    while (await cursor.hasNext()) {
      const staged = cursor.readBufferedDocuments().map((raw) => deserialize(raw, UNCHANGED));
      const writes = this.#holdsDocuments ? insertsOf(staged) : staged.map(writeOf);
      const [refused] = await send(this.#place, this.#place.collection, writes, { session });
      if (refused)
        throw new FatalError(
          `nothing was published, because ${this.#place.label} refuses row ${copied + refused.index + 1} of those staged: ${messageOf(refused.error)}. ` +
            'Mend the collection and run again, or mend the input and pass --new-instance',
        );
      copied += staged.length;
    }
  }

  /** Refuses documents that share a unique value with one which stays in the target. */
  async #refuseTaken(writes: Write[], session: ClientSession): Promise<void> {
    const { replaced } = this.#staging;
    if (this.#replacesAll) return;
    const lookup = { session, fields: [], filter: replaced && { $nor: [replaced] } };
    for (const key of this.#uniqueKeys) {
      const keyed = writes.filter(({ document }) => hasKey(document!, key));
      const documents = keyed.map(({ document }) => document!);
      const stored = await findByKeys(this.#place, documents, key, lookup);
      const taken = keyed.filter((_, index) => stored[index]);
      const errorOf = (document: Document): RecordError =>
        new RecordError(`duplicate key: ${this.#place.name} has a document with ${describeKey(document, key)}`);
      refuseAny(taken.map(({ row, document }) => ({ index: row, error: errorOf(document!) })));
    }
  }

  #damaged(how: string): RefusedError {
    return new RefusedError(
      `the stage for ${this.#place.label}, ${this.collection.collectionName}, ${how}. Pass --new-instance to start over`,
    );
  }
}

/** How the names of a family's stages begin. */
export function prefixOf({ name }: Place, { family }: Pick<SinkContext, 'family'>): string {
  return `millrace_stage_${tagOf(family, name)}_`;
}

function writeOf({ operation }: Document, row: number): Write {
  return { row, operation: deserialize((operation as Binary).value(), UNCHANGED) as AnyBulkWriteOperation };
}
