import type { PackedError } from '../../core/packed-error.ts';
import type { FlowAddress, LogLine } from '../../core/stage-work.ts';
import type { TelemetryReport } from '../../telemetry/threads.ts';
import type { Unit } from '../plan/run-flow.ts';
import type { PartitionEnd, PartitionHost } from './run-partition.ts';
import type { StoreCall, StoreFacts, StoreReply } from './store-calls.ts';

/** All that a partition's thread is told as it starts. */
export interface PartitionThreadData {
  /** By this name a thread knows that importing the module must start no job. */
  stageAddress: FlowAddress;
  step: Unit;
  /** What of its host is plain data. */
  settings: Pick<PartitionHost, 'job' | 'shownAs' | 'drain' | 'grace'>;
  store: StoreFacts;
  outageLimit: number;
  logLevel: string;
  secrets: string[];
}

/** It is given one partition at a time. */
export type ToPartitionThread = { run: number } | { reply: StoreReply } | 'stop' | 'abort';

export type FromPartitionThread =
  | { call: StoreCall }
  | { log: LogLine }
  | { telemetry: TelemetryReport }
  | { ended: PartitionEnd }
  | { failed: PackedError }
  | { cannotBuild: PackedError };
