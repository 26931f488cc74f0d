import { constants } from 'node:os';
import type { Outcome } from '../jobs/summary.ts';

export const EXIT = { done: 0, failed: 1, refused: 2, elsewhere: 3 } as const;

export type StopSignal = 'SIGINT' | 'SIGTERM';

const BY_OUTCOME = {
  completed: EXIT.done,
  drained: EXIT.done,
  failed: EXIT.failed,
  refused: EXIT.refused,
  'running-elsewhere': EXIT.elsewhere,
};

/** Unfinished work never exits 0, or a scheduler would take it for done. */
export function exitCodeOf(outcome: Outcome, signal: StopSignal | undefined): number {
  if (outcome !== 'stopped') return BY_OUTCOME[outcome];
  return signal ? 128 + constants.signals[signal] : EXIT.failed;
}
