import type { AnyBulkWriteOperation, ClientSession, Collection } from 'mongodb';
import { takenOver } from '../../core/errors.ts';
import { slices } from '../../core/slices.ts';
import type { Commit, Fence } from '../../core/store.ts';
import { CODES, serverCodeOf } from '../../mongo/errors.ts';
import { transact } from '../../mongo/transaction.ts';
import { passing } from './fences.ts';
import { allOf, documentsOf, KEYS_AT_ONCE, type StateDocument } from './state-documents.ts';

/** Above this many, one delete and one insert take the server less time than an upsert for each. */
const FEW = 32;

interface Writes {
  upserts: StateDocument[];
  removals: string[];
  inserts: StateDocument[];
}

/** Applies the changes in one transaction. A small one that removes nothing takes one command and the commit. */
export async function commitChanges(
  state: Collection<StateDocument>,
  fence: Fence,
  changes: Commit['changes'],
  session: ClientSession,
): Promise<void> {
  const last = [...new Map(changes)];
  const documents = last.flatMap(([key, value]) => (value === undefined ? [] : documentsOf(key, value)));
  if (documents.length <= FEW && documents.every(({ value }) => value !== undefined)) {
    const removals = last.flatMap(([key, value]) => (value === undefined ? [key] : []));
    if (await write(state, fence, { upserts: documents, removals, inserts: [] }, session)) return;
  }
  const removals = last.map(([key]) => key);
  if (!(await write(state, fence, { upserts: [], removals, inserts: documents }, session))) throw takenOver();
}

/** False if nothing was written, because the fence has been raised, or an upsert met a value that is in pieces. */
async function write(
  state: Collection<StateDocument>,
  fence: Fence,
  { upserts, removals, inserts }: Writes,
  session: ClientSession,
): Promise<boolean> {
  // An upsert whose filter fails on the document with its id stops the command with a duplicate key.
  const updates = [
    { updateOne: { ...passing(fence), upsert: true } },
    ...upserts.map(({ _id, value }) => ({
      replaceOne: { filter: { _id, value: { $exists: true } }, replacement: { value }, upsert: true },
    })),
  ] as AnyBulkWriteOperation<StateDocument>[];
  try {
    await transact(session, async () => {
      const { upsertedIds } = await state.bulkWrite(updates, { session });
      if (0 in upsertedIds) throw takenOver();
      for (const keys of slices(removals, KEYS_AT_ONCE)) await state.deleteMany(allOf(keys), { session });
      if (inserts.length > 0) await state.insertMany(inserts, { session });
    });
    return true;
  } catch (error) {
    if (serverCodeOf(error) === CODES.duplicateKey) return false;
    throw error;
  }
}
