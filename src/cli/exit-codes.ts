import { constants } from 'node:os';
import { kindOf } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import { type Outcome, outcomeOfFailure } from '../jobs/summary.ts';
import { printable } from './output.ts';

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

/** Says why a command has failed, and sets the exit code. With `json`, stdout gets it too. */
export function reportFailure(error: unknown, json: boolean = false): void {
  const status = outcomeOfFailure(kindOf(error));
  const { name, message } = reportOf(error);
  process.stderr.write(`error: ${printable(message)}\n`);
  if (json) process.stdout.write(`${JSON.stringify({ status, error: { name, message } })}\n`);
  process.exitCode = BY_OUTCOME[status];
}

/** For a command that loads a flow module, whose timers or sockets must not keep the process running afterwards. */
export async function exitAfter({ json }: { json?: boolean }, work: () => Promise<void>): Promise<never> {
  await work().catch((error: unknown) => reportFailure(error, json));
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write('', resolve));
  process.exit();
}
