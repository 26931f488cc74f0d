import type { Collection, CollectionInfo, Db } from 'mongodb';
import { messageOf, RefusedError } from '../../../core/errors.ts';
import type { ResultsCollection } from '../../../core/store.ts';
import { CODES, serverCodeOf } from '../../../mongo/errors.ts';

/** The largest limits that the server takes. */
const MOST = { max: 2 ** 31 - 1, size: 2 ** 50 };

const OTHER_NAME = 'Give results() another name, or rename or drop the collection';

export function placeOf(name: string, location: string): string {
  return `the collection '${name}' in ${location}`;
}

/** The collection that users see. Its documents are numbered by `_id`. */
export class CappedCollection {
  readonly name: string;
  /** Names it in errors. */
  readonly place: string;
  readonly #db: Db;
  readonly #documents: Collection<{ _id: number }>;
  readonly #limits: { max: number; size: number };

  constructor(db: Db, { name, cap }: ResultsCollection, location: string) {
    if (/^(?:millrace_|system\.)|\.$|\.\./.test(name)) {
      throw new RefusedError(
        `results('${name}') can't be kept in MongoDB, where a name may not start with 'millrace_' or 'system.', hold '..' or end in '.'. Choose another name`,
      );
    }
    this.name = name;
    this.place = placeOf(name, location);
    this.#db = db;
    this.#documents = db.collection(name);
    this.#limits = { max: Math.min(cap.max, MOST.max), size: Math.min(cap.maxBytes, MOST.size) };
  }

  /** Creates it if it isn't there, because an insert would create it uncapped. Returns its options. */
  async ensure(): Promise<NonNullable<CollectionInfo['options']>> {
    const [found] = await this.#db.listCollections({ name: this.name }, { nameOnly: false }).toArray();
    if (found?.options?.capped) return found.options;
    if (found) throw new RefusedError(`${this.place} is not capped, and Millrace never converts one. ${OTHER_NAME}`);
    await this.#db.createCollection(this.name, { capped: true, ...this.#limits }).catch((error: unknown) => {
      if (serverCodeOf(error) !== CODES.namespaceExists) throw error;
    });
    return this.ensure();
  }

  /** Creates or resizes it. `lastNumber` tells how many results Millrace has given it, at a time after it is called. */
  async adopt(lastNumber: () => Promise<number>): Promise<void> {
    const { max, size, validator } = await this.ensure();
    const newest = await this.#documents.findOne({}, { sort: { _id: -1 }, projection: { _id: 1 } });
    if (newest && !(typeof newest._id === 'number' && newest._id <= (await lastNumber())))
      throw new RefusedError(`${this.place} holds documents that Millrace has no record of. ${OTHER_NAME}`);
    const unique = (await this.#documents.indexes()).find((index) => index.unique && index.name !== '_id_');
    if (unique || Object.keys((validator as object | undefined) ?? {}).length > 0) {
      const obstacle = unique ? `the unique index ${unique.name}` : 'a validator';
      throw new RefusedError(
        `${this.place} has ${obstacle}, which could refuse results that have committed. Remove it`,
      );
    }
    // Some servers round the size up.
    const sizes = [this.#limits.size, Math.max(4096, Math.ceil(this.#limits.size / 256) * 256)];
    if (max !== this.#limits.max || !sizes.includes(size as number)) await this.#resize();
  }

  /** The number of the newest result that can't be rolled back, up to `last`, or 0. */
  async newest(last: number): Promise<number> {
    const options = { sort: { _id: -1 }, projection: { _id: 1 }, readConcern: 'majority' } as const;
    return (await this.#documents.findOne({ _id: { $lte: last } }, options))?._id ?? 0;
  }

  /** The numbers of the results in this range that can't be rolled back. */
  numbers(first: number, last: number): Promise<number[]> {
    return this.#documents.distinct('_id', { _id: { $gte: first, $lte: last } }, { readConcern: 'majority' });
  }

  /** How many of the last documents with these sizes the cap can hold together. */
  roomFor(sizes: readonly number[]): number {
    let bytes = 0;
    const lastLeftOut = sizes.findLastIndex((size) => (bytes += size) > this.#limits.size);
    return Math.min(sizes.length - 1 - lastLeftOut, this.#limits.max);
  }

  async #resize(): Promise<void> {
    const { max, size } = this.#limits;
    try {
      await this.#db.command({ collMod: this.name, cappedMax: max, cappedSize: size });
    } catch (error) {
      if (serverCodeOf(error) !== CODES.unauthorized) throw error;
      throw new RefusedError(
        `${this.place} has another cap, and this user may not change it (${messageOf(error).split(' to execute')[0]}). Give the user the role dbAdmin, ` +
          `or have someone run db.runCommand({ collMod: '${this.name}', cappedMax: ${max}, cappedSize: ${size} })`,
      );
    }
  }
}
