import type { RefusedRow, SinkContext } from 'millrace';
import { type Collection, type Document, MongoServerError } from 'mongodb';
import { fieldsOf } from '../indexes.ts';
import type { Place } from '../place.ts';
import { hasKey, keyFilters } from './keys.ts';
import { createLikeness, dropAll, tagOf } from './likeness.ts';
import { send } from './send.ts';
import type { Write } from './writing.ts';

const FILTERS_AT_ONCE = 1000;

/** Writes that touch more documents than this each, on average, are not rehearsed. */
const MOST_TOUCHED = 4;

/**
 * Finds all refused rows of a commit in one pass, where a transaction shows only the first. The writes run outside of any
 * transaction, on a scratch collection that has the same rules and a copy of each document that they could touch.
 */
export class Rehearsal {
  readonly #place: Place;
  readonly #prefix: string;
  readonly #name: string;

  constructor(place: Place, { family, token }: SinkContext) {
    this.#place = place;
    this.#prefix = `millrace_trial_${tagOf(family, place.name)}_`;
    this.#name = this.#prefix + token;
  }

  /** Drops what a crash has left. */
  async clear(): Promise<void> {
    await dropAll(this.#place, await this.#place.namesWith(this.#prefix));
  }

  /** Returns none if the writes can't be rehearsed faithfully. */
  async refusedOf(collection: Collection, writes: Write[]): Promise<RefusedRow[]> {
    // Half of a message's writes can't be taken back here, and the driver would reorder writes of several kinds.
    const kindOf = ({ operation }: Write): string => Object.keys(operation)[0]!;
    if (writes.some((write, index) => write.row !== index || kindOf(write) !== kindOf(writes[0]!))) return [];
    // Under a collation of its own, a filter matches documents that would not be copied.
    if (writes.some((write) => partsOf(write).collation)) return [];
    try {
      const scratch = await createLikeness(this.#place, this.#name);
      const most = writes.length * MOST_TOUCHED;
      for (const $match of await this.#touchedBy(writes)) {
        const copy = [{ $match }, { $limit: most + 1 }, { $merge: { into: this.#name, whenMatched: 'keepExisting' } }];
        await collection.aggregate(copy, this.#place.limits).toArray();
        if ((await scratch.countDocuments()) > most) return [];
      }
      return await send(this.#place, scratch, writes, { ordered: false });
    } catch (error) {
      // The user may not create collections, or a stored document breaks the present rules.
      if (error instanceof MongoServerError) return [];
      throw error;
    } finally {
      await dropAll(this.#place, [this.#name]).catch(() => {});
    }
  }

  /** Filters for the documents that the writes match, or share a unique value with. */
  async #touchedBy(writes: Write[]): Promise<Document[]> {
    const own = writes.flatMap((write) => partsOf(write).filter ?? []);
    const filters: Document[] = [];
    for (let from = 0; from < own.length; from += FILTERS_AT_ONCE)
      filters.push({ $or: own.slice(from, from + FILTERS_AT_ONCE) });
    for (const index of await this.#place.indexes()) {
      if (!index.unique && index.name !== '_id_') continue;
      const key = fieldsOf(index);
      const keyed = writes.flatMap(({ document }) => (document && hasKey(document, key) ? [document] : []));
      filters.push(...keyFilters(keyed, key));
    }
    return filters;
  }
}

function partsOf({ operation }: Write): { filter?: Document; collation?: Document } {
  return Object.values(operation)[0] as Document;
}
