import type { Ledger } from '../core/chunk.ts';
import { type Fault, phaseOf } from '../core/fault.ts';
import { replayOf } from '../core/origin.ts';
import { isPolling } from '../core/plan.ts';
import { type DeadLetter, LetterChanges, type LetterTally, sourceOf } from './dead-letter.ts';
import { idMaker, timeOfId } from './letter-pack.ts';
import type { RunContext } from './run-context.ts';

/** What a chunk does to its instance's dead letters, if anything: those that it has replayed go, and its faults come. */
export function lettersOf(
  run: RunContext,
  lane: string,
  ledger: Ledger,
  before: LetterTally | undefined,
): LetterChanges | undefined {
  const replayed = (ledger.replay?.letters ?? []) as DeadLetter[];
  if (ledger.deadLetters.length === 0 && replayed.length === 0) return undefined;
  const source = sourceOf({ ...run.shownAs, ...run, isPolling: isPolling(run.plan) });
  const letters = new LetterChanges(source, lane, before);
  for (const letter of replayed) letters.remove(letter);

  const now = new Date(run.clock.now());
  const newId = idMaker(now.getTime());
  const free = new Set(replayed.map(({ id }) => id));
  const given = new Set<string>();

  /** A replayed message that fails again keeps its id where no other message can claim it. */
  function historyOf({ origin, stage }: Fault): Pick<DeadLetter, 'id' | 'failedAt' | 'replays'> & Partial<DeadLetter> {
    const replay = replayOf(origin);
    if (!replay) return { id: newId(), failedAt: now, replays: 0 };
    const { letter: id, replays, isSameMessage } = replay;
    if (!isSameMessage || given.has(id) || !(free.has(id) || stage === replay.stage))
      return { id: newId(), failedAt: now, replays, replayOf: id };
    given.add(id);
    return { id, failedAt: timeOfId(id), replays, failedAgainAt: now };
  }

  for (const fault of ledger.deadLetters)
    letters.add(
      Object.assign(historyOf(fault), source, { status: 'dead' as const, phase: phaseOf(fault), lane }, fault),
    );
  return letters;
}
