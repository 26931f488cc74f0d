import { hash } from 'node:crypto';
import type { Collection } from 'mongodb';
import type { Place } from '../place.ts';

/** A part of a helper collection's name that stands for some text. */
export function tagOf(...parts: string[]): string {
  return hash('sha256', parts.join('\0')).slice(0, 16);
}

/** Makes a collection that refuses the same documents as the place's own, and in which none expires. */
export async function createLikeness(place: Place, name: string): Promise<Collection> {
  const [info] = await place.db.listCollections({ name: place.name }, { nameOnly: false, useBigInt64: true }).toArray();
  const { validator, validationLevel, validationAction, collation } = info?.options ?? {};
  const rules = Object.entries({ validator, validationLevel, validationAction, collation });
  await place.create(name, Object.fromEntries(rules.filter(([, value]) => value !== undefined)));
  await copyIndexes(place, name, { withExpiry: false });
  return place.db.collection(name);
}

export async function copyIndexes(place: Place, name: string, { withExpiry }: { withExpiry: boolean }): Promise<void> {
  const own = (await place.indexes()).filter((index) => index.name !== '_id_' && !index.clustered);
  const copies = place.db.collection(name);
  // An index can't be given its expiry later, except by a user who may change collections.
  for (const index of own)
    if (withExpiry && index.expireAfterSeconds !== undefined && (await copies.indexExists(index.name!)))
      await copies.dropIndex(index.name!);
  const indexes = own.map(({ expireAfterSeconds, ...index }) => ({
    // An index that shows no collation has the simple one, whatever its collection has.
    collation: { locale: 'simple' },
    ...index,
    ...(withExpiry && expireAfterSeconds !== undefined && { expireAfterSeconds }),
  }));
  if (indexes.length > 0) await place.db.command({ createIndexes: name, indexes });
}

export async function dropAll({ db }: Place, names: string[]): Promise<void> {
  for (const name of names) await db.dropCollection(name);
}
