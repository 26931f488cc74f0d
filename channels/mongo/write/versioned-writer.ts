import { setTimeout } from 'node:timers/promises';
import { OutageError, type SinkContext, type Writer } from 'millrace';
import { backoffDelay } from 'millrace/kit';
import type { Document } from 'mongodb';
import type { Place } from '../place.ts';
import { VERSION_FIELD } from '../values.ts';
import type { KeyedWriting } from './keyed-writing.ts';
import { findByKeys } from './keys.ts';
import { Marker } from './marker.ts';
import { PreparedRows } from './prepared-rows.ts';
import { send } from './send.ts';
import { refuseAny } from './writing.ts';

const MOST_ROUNDS = 10;

export interface VersionedSettings<T> {
  writing: KeyedWriting<T>;
  key: string[];
  checkTarget: () => Promise<void>;
}

/**
 * A writer for a server with no transactions. The marker moves after the rows, so a crash repeats some, which keyed writes
 * can bear. Each chunk takes a version from the marker, which only the owner can, and no write replaces a higher one.
 * So a process that wakes after a takeover changes nothing that has been written since.
 */
export async function openVersionedWriter<T>(
  place: Place,
  { writing, key, checkTarget }: VersionedSettings<T>,
  context: SinkContext<void>,
): Promise<Writer<T, void>> {
  const marker = await Marker.open(place, context);
  const { sequence: found } = await marker.raise();
  const prepared = new PreparedRows(writing);

  /** Versions follow the server's clock, so that those of different jobs can be compared. */
  async function takeVersion(least: bigint): Promise<bigint> {
    const version = { $max: [{ $add: ['$version', 1] }, { $toLong: '$$NOW' }, least] };
    return (await marker.update([{ $set: { version } }])).version!;
  }

  async function write(documents: Document[], sequence: number): Promise<void> {
    await checkTarget();
    for (let round = 1, least = 0n; round <= MOST_ROUNDS; round++) {
      const version = await takeVersion(least);
      const writes = await writing.writes(documents, undefined, version);
      // One server runs a batch in its order either way. Unordered, it goes on past a refusal and reports them all.
      const refused = await send(place, place.collection, writes, { ordered: false });
      refuseAny(refused);
      const lookup = { fields: [VERSION_FIELD], filter: { [VERSION_FIELD]: { $gt: version } }, isExact: true };
      const overtaken = (await findByKeys(place, documents, key, lookup)).filter((stored) => stored !== undefined);
      if (overtaken.length === 0) return marker.advance(sequence);
      // Another job has written some of these meanwhile, so ours may have been left out.
      for (const { [VERSION_FIELD]: higher } of overtaken) if (higher > least) least = BigInt(higher as bigint);
      await setTimeout(backoffDelay(round, { initial: 20, max: 1000 }));
    }
    throw new OutageError(`another job keeps writing the same documents of ${place.label}`);
  }

  return {
    marker: found,
    commit: (rows, sequence) => place.guard(() => prepared.commit(rows, (documents) => write(documents, sequence))),
    close: () => place.close(),
  };
}
