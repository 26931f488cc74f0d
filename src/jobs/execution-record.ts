import { randomBytes } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { ErrorReport } from '../core/fault.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';
import { loadCheckpoints } from '../engine/checkpoint.ts';
import type { Change } from '../engine/delivery.ts';
import { type Outcome, type Tally, tallyOf } from './summary.ts';

/** One attempt at an instance, as history keeps it. */
export interface ExecutionRecord {
  id: string;
  job: string;
  subject: string;
  instance: string;
  params: Record<string, string>;
  /** The path of the flow module, if the job was loaded from one. */
  module?: string | undefined;
  /** `interrupted`: its process died. */
  status: Outcome | 'running' | 'interrupted';
  startedAt: Date;
  endedAt?: Date;
  /** What the instance had committed, over all of its executions, when this one ended. */
  totals?: Tally;
  error?: ErrorReport;
}

/** Counts down to the year 5188, so that the newest execution comes first in the keyspace. */
const END_OF_TIME = 36 ** 9 - 1;

export function newExecutionId(): string {
  return (END_OF_TIME - Date.now()).toString(36).padStart(9, '0') + randomBytes(3).toString('hex');
}

export function executionChange(record: ExecutionRecord): Change {
  return [keys.executions + record.id, encode(record)];
}

/** Closes the record of an execution whose process died, with what it had committed. The caller has taken its lease. */
export async function interruptionChanges(state: State, id: string | undefined): Promise<Change[]> {
  const record = id === undefined ? undefined : await getValue<ExecutionRecord>(state, keys.executions + id);
  if (record?.status !== 'running') return [];
  return [
    executionChange({
      ...record,
      status: 'interrupted',
      totals: tallyOf(await loadCheckpoints(state, record.instance)),
    }),
  ];
}
