import { RefusedError, RowsRefusedError, type SinkContext, type Writer } from 'millrace';
import type { Place } from '../place.ts';
import { Marker, type MarkerDocument } from './marker.ts';
import { PreparedRows } from './prepared-rows.ts';
import { Rehearsal } from './rehearsal.ts';
import { send } from './send.ts';
import { Stage, type Staging } from './stage.ts';
import { Transactions } from './transactions.ts';
import type { Writing } from './writing.ts';

/** A rehearsal makes and drops a collection, which only pays when a commit has several bad rows. */
const REHEARSE_AFTER = 2;

export interface WriterSettings<T, Prepared> {
  writing: Writing<T, Prepared>;
  /** Throws if the collection is no longer the one that was opened. */
  checkTarget: () => Promise<void>;
  /** Set for an atomic write. */
  staging?: Staging | undefined;
}

/** A writer that commits each chunk and its marker in one transaction. */
export async function openMarkedWriter<T, Prepared>(
  place: Place,
  { writing, checkTarget, staging }: WriterSettings<T, Prepared>,
  context: SinkContext<void>,
): Promise<Writer<T, void>> {
  const marker = await Marker.open(place, context);
  const transactions = new Transactions(place, marker);
  const rehearsal = new Rehearsal(place, context);
  const stage = staging && new Stage(place, marker, transactions, staging, context);
  const collection = stage?.collection ?? place.collection;
  const prepared = new PreparedRows(writing);
  let found: MarkerDocument;
  try {
    found = await transactions.raiseToken();
    refuseOtherStaging(place, found, staging?.mode);
    await rehearsal.clear();
    await Stage.dropSuperseded(place, marker, context);
    await stage?.open(found);
  } catch (error) {
    transactions.close();
    throw error;
  }

  async function write(rows: Prepared[], sequence: number, refusals: number): Promise<void> {
    await checkTarget();
    await transactions.run('commit fewer rows at once, with the option chunk', async (session) => {
      // The marker comes first, so that whoever holds any lock of this lane also holds the marker's.
      await marker.advance(sequence, session, stage?.counting(rows.length));
      const wanted = await writing.writes(rows, session);
      const writes = stage ? await stage.writesFor(wanted, sequence, session) : wanted;
      const refused = await send(place, collection, writes, { session });
      if (refused.length === 0) return;
      await session.abortTransaction();
      const more =
        refusals >= REHEARSE_AFTER && !writing.isChained ? await rehearsal.refusedOf(collection, writes) : [];
      throw new RowsRefusedError([...refused, ...more.filter(({ index }) => index > refused.at(-1)!.index)]);
    });
  }

  return {
    marker: found.sequence,
    commit: (rows, sequence) =>
      place.guard(() => prepared.commit(rows, (given, refusals) => write(given, sequence, refusals))),
    async close(complete) {
      try {
        if (complete && stage) await place.guard(() => checkTarget().then(() => stage.publish()));
      } finally {
        transactions.close();
        await place.close();
      }
    },
  };
}

/** Rows that were staged would never be shown, or rows that were shown would be replaced. */
function refuseOtherStaging({ label }: Place, { sequence, stagedFor }: MarkerDocument, mode: string | undefined): void {
  if (sequence === 0 || stagedFor === mode) return;
  const how = stagedFor ? `with mode '${stagedFor}' and atomic` : 'without atomic';
  throw new RefusedError(
    `the job has begun to write ${label} ${how}. Change it back, or pass --new-instance to start over`,
  );
}
