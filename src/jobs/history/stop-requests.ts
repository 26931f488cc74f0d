import { changeRecord } from '../../core/change-record.ts';
import { keys } from '../../core/keyspace.ts';
import type { Records, Store } from '../../core/store.ts';
import { Rounds } from '../../engine/rounds.ts';
import { index } from './indexes.ts';

/** One record lists all requests, so a process asks once for all of its executions. */
const KEY = keys.stopRequests;
const LOOK_EVERY = 500;

interface Listener {
  execution: string;
  onStop: () => void;
}

const listeners = new Rounds<Records, Listener>(LOOK_EVERY, async (records, members) => {
  const requested = await requestedStops(records);
  for (const { execution, onStop } of members) if (requested.includes(execution)) onStop();
});

function idsIn(record: string | undefined): string[] {
  return record ? record.split(' ') : [];
}

export async function requestedStops(records: Records): Promise<string[]> {
  return idsIn(await records.get(KEY));
}

/** Calls `onStop` while there is a request, until the returned function is called. */
export function listenForStop(records: Records, execution: string, onStop: () => void): () => void {
  const listener = { execution, onStop };
  listeners.join(records, listener);
  return () => listeners.leave(records, listener);
}

/** Also drops the requests of executions that have ended. */
export async function requestStop({ records, state }: Store, execution: string): Promise<void> {
  await changeRecord(records, KEY, Infinity, async (found) => {
    const others = idsIn(found).filter((id) => id !== execution);
    const running = await state.get(others.map((id) => index.status(undefined, 'running') + id));
    return [...others.filter((_, at) => running[at] !== undefined), execution].join(' ');
  });
  await listeners.runNow(records);
}
