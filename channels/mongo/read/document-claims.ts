import type { Document } from 'mongodb';
import type { ClaimId, Claims, ClaimSettings } from '../../database/claim-reader.ts';
import { deserialize } from '../driver.ts';
import type { Place } from '../place.ts';
import { CLAIM_FIELD } from '../values.ts';
import { keyOf } from './ordered-documents.ts';
import { PAGE_BYTES, select, toMessage } from './selection.ts';

const [INSTANCE, TOKEN, SERIAL, EXPIRY, RENEWED_AT] = ['instance', 'token', 'serial', 'expiry', 'renewedAt'].map(
  (name) => `${CLAIM_FIELD}.${name}`,
) as [string, string, string, string, string];

export interface ClaimedSet extends ClaimSettings {
  instance: string;
  filter: Document;
  projection: Record<string, boolean>;
}

/** A claim is written on each of its documents, together with the status, so it needs no transaction. */
export class DocumentClaims<T> implements Claims<T> {
  readonly #place: Place;
  readonly #set: ClaimedSet;
  readonly #mine: Document;
  /** How many documents each open claim took. One that has fewer now has expired in part. */
  readonly #sizes = new Map<number, number>();

  constructor(place: Place, set: ClaimedSet) {
    this.#place = place;
    this.#set = set;
    this.#mine = { [set.by]: set.taken, [INSTANCE]: set.instance };
  }

  expire(): Promise<void> {
    const { by, taken, ready } = this.#set;
    const hasExpired = { $lt: [{ $add: [`$${RENEWED_AT}`, `$${EXPIRY}`] }, '$$NOW'] };
    return this.#end({ [by]: taken, [RENEWED_AT]: { $type: 'date' }, $expr: hasExpired }, ready);
  }

  releaseBefore(token: number): Promise<void> {
    return this.#end({ ...this.#mine, [TOKEN]: { $lt: token } }, this.#set.ready);
  }

  async take({ token, serial }: ClaimId, max: number): ReturnType<Claims<T>['take']> {
    const { by, ready, taken, instance, expiry, filter, projection } = this.#set;
    const waiting = { $and: [filter, { [by]: ready }] };
    const claim = { [INSTANCE]: instance, [TOKEN]: token, [SERIAL]: serial };
    for (;;) {
      const ids = await this.#firstIds(waiting, max);
      if (ids.length === 0) return { values: [], keys: [], bytes: 0 };
      await this.#update(
        { ...waiting, _id: { $in: ids } },
        { $set: { [by]: taken, ...claim, [EXPIRY]: expiry }, $currentDate: { [RENEWED_AT]: true } },
      );
      const stages = [{ $match: { _id: { $in: ids }, ...claim } }, { $sort: { _id: 1 } }];
      const { documents, marks, sizes } = await this.#place.guard(() =>
        select(this.#place, { stages, order: ['_id'], projection, limit: ids.length }),
      );
      // Other pollers were faster for all of these, but more may wait behind them.
      if (documents.length === 0) continue;
      this.#sizes.set(serial, documents.length);
      const keys = marks.map(keyOf);
      return { values: documents.map(toMessage<T>), keys, bytes: sizes.reduce((sum, size) => sum + size) };
    }
  }

  async renew(token: number): Promise<number[]> {
    const held = { ...this.#mine, [TOKEN]: token };
    await this.#update(held, { $currentDate: { [RENEWED_AT]: true } });
    const counts = await this.#aggregate([{ $match: held }, { $sortByCount: `$${SERIAL}` }]);
    return counts.filter(({ _id, count }) => count === this.#sizes.get(_id as number)).map(({ _id }) => _id as number);
  }

  async finish({ token, serial }: ClaimId): Promise<void> {
    await this.#end({ ...this.#mine, [TOKEN]: token, [SERIAL]: { $lte: serial } }, this.#set.done);
    for (const open of this.#sizes.keys()) if (open <= serial) this.#sizes.delete(open);
  }

  close(): Promise<void> {
    return this.#place.close();
  }

  async #firstIds(filter: Document, max: number): Promise<unknown[]> {
    const sized = { $project: { size: { $bsonSize: '$$ROOT' } } };
    const found = await this.#aggregate([{ $match: filter }, { $sort: { _id: 1 } }, { $limit: max }, sized]);
    const ids: unknown[] = [];
    for (let bytes = 0; ids.length < found.length && bytes < PAGE_BYTES;) {
      const { _id, size } = found[ids.length]!;
      ids.push(_id);
      bytes += size as number;
    }
    return ids;
  }

  async #aggregate(stages: Document[]): Promise<Document[]> {
    const { collection, limits } = this.#place;
    const options = { ...limits, raw: true, allowDiskUse: true };
    const found = await this.#place.guard(() => collection.aggregate<Uint8Array>(stages, options).toArray());
    return found.map((raw) => deserialize(raw));
  }

  #end(filter: Document, status: unknown): Promise<void> {
    return this.#update(filter, { $set: { [this.#set.by]: status }, $unset: { [CLAIM_FIELD]: true } });
  }

  async #update(filter: Document, update: Document): Promise<void> {
    await this.#place.guard(() => this.#place.collection.updateMany(filter, update, this.#place.limits));
  }
}
