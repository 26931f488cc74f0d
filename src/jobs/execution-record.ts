import { randomBytes } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { ErrorReport } from '../core/fault.ts';
import { keys } from '../core/keyspace.ts';
import type { Change } from '../engine/delivery.ts';
import type { Outcome, Tally } from './summary.ts';

/** One attempt at an instance, as history keeps it. */
export interface ExecutionRecord {
  id: string;
  job: string;
  subject: string;
  instance: string;
  params: Record<string, string>;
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
