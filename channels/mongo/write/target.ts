import { FatalError } from 'millrace';
import type { CollectionInfo } from 'mongodb';
import { ascending, indexCommand, isUnique } from '../indexes.ts';
import type { Place } from '../place.ts';
import { textOf } from '../values.ts';
import { forgetMarkers } from './marker.ts';

/** Makes sure that the collection is there and can be written. Returns a check that it is still the same one. */
export async function openTarget(place: Place, create: boolean): Promise<() => Promise<void>> {
  const info = (await place.info()) ?? (await createTarget(place, create));
  const kind = info.options?.capped ? 'capped' : info.type;
  if (kind !== 'collection') {
    const advice = kind === 'capped' ? 'Use results() for a capped one' : 'Write to an ordinary one';
    throw new FatalError(`${place.label} is a ${kind} collection, which can't take each message once. ${advice}`);
  }
  // The server would make a dropped collection anew, without its indexes or the rows that the marker counts.
  return async () => {
    if (textOf((await place.info())?.info?.uuid) !== textOf(info.info?.uuid))
      throw new FatalError(`${place.label} was dropped or replaced while the job was writing to it`);
  };
}

async function createTarget(place: Place, create: boolean): Promise<CollectionInfo> {
  if (!create) throw new FatalError(`there is no ${place.label}. Create it, or set create: true`);
  await forgetMarkers(place);
  await place.create(place.name);
  return (await place.info())!;
}

/** Returns the key, once it is sure to have a unique index. Without `create`, there is no such option to point to. */
export async function requireUnique(place: Place, key: string[], create?: boolean): Promise<string[]> {
  if (isUnique(key, await place.indexes())) return key;
  if (create) {
    await place.collection.createIndex(ascending(key), { unique: true });
    return key;
  }
  const command = indexCommand(place, key, { unique: true });
  throw new FatalError(
    `${place.label} has no unique index on ${key.join(', ')}, so that key could match several documents. Run ${command}${create === false ? ', or set create: true' : ''}`,
  );
}
