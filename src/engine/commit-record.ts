import type { Chunk, Ledger } from '../core/chunk.ts';
import { encode } from '../core/codec.ts';
import { addCounts, noCounts } from '../core/counts.ts';
import { keys } from '../core/keyspace.ts';
import type { LanePlan } from '../core/plan.ts';
import type { Checkpoint } from './checkpoint.ts';
import type { LetterTally } from './dead-letter.ts';
import type { Change } from './delivery.ts';
import { lettersOf } from './lane-letters.ts';
import type { RunContext } from './run-context.ts';

/** Where a lane stands after a chunk. */
export interface Standing {
  checkpoint: Checkpoint;
  tally: LetterTally | undefined;
}

export interface CommitRecord extends Standing {
  changes: Change[];
}

/**
 * The chunk's commit record. Throws if its bad records are more than the job allows. `held` is how the outbox grows.
 * That is kept out of the ledger, where it would look like messages that were handled well.
 */
export function recordAfter(
  run: RunContext,
  lane: LanePlan,
  { checkpoint: last, tally }: Standing,
  ledger: Ledger,
  held: number,
): CommitRecord {
  const { policy, instance } = run;
  const { input, destination } = lane;
  const counts = addCounts(last.counts, Object.fromEntries(ledger.counts));
  const checkpoint: Checkpoint = {
    ...last,
    ...policy.admit(last, ledger),
    counts: held === 0 ? counts : addCounts(counts, { [destination!.id]: { ...noCounts(), in: held, held } }),
    deadLetters: last.deadLetters + ledger.deadLetters.length,
    ...(destination &&
      (held || ledger.counts.get(destination.id)?.out) && {
        destinations: { ...last.destinations, [destination.id]: destination.identity },
      }),
    ...(notesEnd(run, lane, last, ledger) && { hasEnded: true }),
    ...(ledger.source && { source: { identity: input!.source.identity, ...ledger.source } }),
  };
  const letters = lettersOf(run, last.lane, ledger, tally);
  const changes: Change[] = [
    ...ledger.changes,
    ...(letters?.changes ?? []),
    [keys.checkpoints(instance) + last.lane, encode(checkpoint)],
  ];
  return { checkpoint, tally: letters?.tally ?? tally, changes };
}

/** A stage that begins a lane may act on the end of its input, as a sort does. A queue takes more at any time. */
export function notesEnd({ plan }: RunContext, lane: LanePlan, last: Checkpoint, { ending }: Ledger): boolean {
  if (ending !== 'complete' || !lane.input || last.hasEnded) return false;
  return plan.lanes.some(({ input, stages }) => !input && stages[0]!.component.kind !== 'queue');
}

/** A record that changes no state is read by nothing in the lane but recovery, which would apply it first. */
export function mayPutOff({ ending, changes }: Ledger): boolean {
  return !ending && changes.size === 0;
}

/** The sink is given `rows` of the chunk's messages, of which `held` wait in its outbox. */
export function countRows({ values, ledger }: Chunk, sink: string, rows: number, held: number): void {
  const counts = ledger.countsOf(sink);
  counts.in = values.length - counts.created - held;
  counts.out = rows - held;
}
