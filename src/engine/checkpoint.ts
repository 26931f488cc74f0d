import type { StageCounts } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import type { FlowPlan } from '../core/plan.ts';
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
  /** The sink's identity, once the lane has written to it. */
  destination?: string;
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

/** Going on with another sink would leave part of the output in each. */
export function refuseOtherDestination(checkpoints: readonly Checkpoint[], { destination }: FlowPlan): void {
  const before = checkpoints.find((checkpoint) => checkpoint.destination !== undefined)?.destination ?? destination;
  if (before === destination) return;
  throw new RefusedError(
    `the job has written to ${before}, but its sink is now ${destination}. Point it back, or pass --new-instance to write everything again`,
  );
}

export function refuseOtherSource(checkpoints: readonly Checkpoint[], { input: { source } }: FlowPlan): void {
  const before = sourceMarkOf(checkpoints)?.identity ?? source.identity;
  if (before === source.identity) return;
  throw new RefusedError(
    `the job has read part of ${before}, but its source is now ${source.identity}. Point it back to resume, or pass --new-instance to start over`,
  );
}
