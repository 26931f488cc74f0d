import type { StageCounts } from '../core/counts.ts';
import { keys, scanValues } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';

/** All that a lane has committed for its instance, over all executions. */
export interface Checkpoint {
  lane: string;
  counts: StageCounts;
  deadLetters: number;
  /** Bad records, as `skip` counts them. */
  failures: number;
  /** For each stage whose last messages failed: how many did. */
  failuresInARow: Record<string, number>;
  source?: SourceMark;
}

export interface SourceMark {
  identity: string;
  position: unknown;
  fingerprint: string | undefined;
  fraction: number | undefined;
}

export function firstCheckpoint(lane: string): Checkpoint {
  return { lane, counts: {}, deadLetters: 0, failures: 0, failuresInARow: {} };
}

export async function loadCheckpoints(state: State, instance: string): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  for await (const checkpoint of scanValues<Checkpoint>(state, keys.checkpoints(instance)))
    checkpoints.push(checkpoint);
  return checkpoints;
}

export function sourceMarkOf(checkpoints: Iterable<Checkpoint>): SourceMark | undefined {
  return [...checkpoints].find((checkpoint) => checkpoint.source)?.source;
}
