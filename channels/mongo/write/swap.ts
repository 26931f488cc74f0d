import { isDeepStrictEqual } from 'node:util';
import type { Place } from '../place.ts';
import { textOf } from '../values.ts';
import { copyIndexes } from './likeness.ts';

/**
 * Readies a stage to take the place of the whole collection, and returns its identity. Returns nothing if the collection
 * would lose a setting by that, or might be sharded.
 */
export async function prepareSwap(place: Place, stage: string): Promise<string | undefined> {
  const { setName } = await place.db.admin().command({ hello: 1 });
  const [target, staged] = [await place.info(), await place.info(stage)];
  if (setName === undefined || !staged || !isDeepStrictEqual(target?.options, staged.options)) return undefined;
  await copyIndexes(place, stage, { withExpiry: true });
  return textOf(staged.info?.uuid);
}

/** Puts the stage with this identity in the collection's place, unless that has been done. */
export async function swap(place: Place, stage: string, identity: string): Promise<void> {
  if (textOf((await place.info(stage))?.info?.uuid) === identity)
    await place.db.renameCollection(stage, place.name, { dropTarget: true });
}
