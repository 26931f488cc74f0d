import type { StageCounts } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import { type FlowPlan, inputsOf } from '../core/plan.ts';
import { keys, scanValues } from '../core/keyspace.ts';
import type { State } from '../core/store.ts';

/** All that a lane has committed for its instance, over all executions. */
export interface Checkpoint {
  lane: string;
  counts: StageCounts;
  deadLetters: number;
  /** Bad records, as `skip` counts them, by the id of the source that they came from. */
  failures: Record<string, number>;
  /** For each stage whose last messages failed: how many did. */
  failuresInARow: Record<string, number>;
  source?: SourceMark;
  /** Set once the source has ended, in a flow whose later stages rely on having had all of it. */
  hasEnded?: boolean;
  /** The identity of each sink that the lane has written to, by its id. */
  destinations?: Record<string, string>;
}

export interface SourceMark {
  identity: string;
  position: unknown;
  fingerprint: string | undefined;
  fraction: number | undefined;
}

export function firstCheckpoint(lane: string): Checkpoint {
  return { lane, counts: {}, deadLetters: 0, failures: {}, failuresInARow: {} };
}

export async function loadCheckpoints(state: State, instance: string): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  for await (const checkpoint of scanValues<Checkpoint>(state, keys.checkpoints(instance)))
    checkpoints.push(checkpoint);
  return checkpoints;
}

/** A source's lane is named by its id. */
export function sourceMarkOf(checkpoints: readonly Checkpoint[], input: string): SourceMark | undefined {
  return checkpoints.find(({ lane }) => lane === input)?.source;
}

/** Going on with another sink would leave part of the output in each. */
export function refuseOtherDestination(checkpoints: readonly Checkpoint[], { lanes }: FlowPlan): void {
  const sinks = lanes.flatMap(({ destination }) => destination ?? []);
  for (const { id, identity } of sinks) {
    const before = checkpoints.map(({ destinations }) => destinations?.[id]).find(Boolean) ?? identity;
    if (before === identity) continue;
    const moved = sinks.find((sink) => sink.identity === before);
    if (moved)
      throw new RefusedError(
        `the job has written to ${before} as '${id}', but that sink is now '${moved.id}'. A sink is known by its branch, ` +
          'so put it back, or give the stage that the branch starts at its earlier id as its name',
      );
    throw new RefusedError(
      `the job has written to ${before}, but its sink is now ${identity}. Point it back, or pass --new-instance to write everything again`,
    );
  }
}

/** How a source is known in the checkpoint of a flow that has left the reading to its partitions. */
export function inPartitions(identity: string): string {
  return `${identity} in partitions`;
}

/** Once a flow `hasCompleted`, it no longer matters whether it ran in partitions. */
export function refuseOtherSource(
  checkpoints: readonly Checkpoint[],
  plan: FlowPlan,
  hasCompleted: boolean = false,
): void {
  for (const { id, source } of inputsOf(plan)) {
    const before = sourceMarkOf(checkpoints, id)?.identity ?? source.identity;
    if (before === source.identity || (hasCompleted && before === inPartitions(source.identity))) continue;
    throw new RefusedError(
      `the job has read part of ${before}, but its source is now ${source.identity}. Point it back to resume, or pass --new-instance to start over`,
    );
  }
}
