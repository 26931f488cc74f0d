import type { SinkContext } from 'millrace';
import type { Place } from '../place.ts';
import { dropAll } from './likeness.ts';
import { resetMarkers } from './marker.ts';
import { prefixOf } from './stage.ts';

/** Forgets what a family's lanes have committed, and drops what they have staged. */
export async function forgetFamily(place: Place, context: Pick<SinkContext, 'family' | 'token'>): Promise<void> {
  await resetMarkers(place, context);
  await dropAll(place, await place.namesWith(prefixOf(place, context)));
}
