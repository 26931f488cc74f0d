import type { Failure, Ledger } from '../core/chunk.ts';
import { READ } from '../core/counts.ts';
import { FatalError } from '../core/errors.ts';
import type { Fault } from '../core/fault.ts';
import type { Input } from '../core/plan.ts';
import type { Checkpoint } from './checkpoint.ts';

export class BadRecordError extends FatalError {
  readonly fault: Fault;

  constructor(fault: Fault, advice: string) {
    super(`${describe(fault)}. ${advice}`);
    this.fault = fault;
  }
}

export class UnhealthyError extends BadRecordError {}

function describe({ place, stage, error }: Fault): string {
  return `${place}${stage === READ ? '' : `, at ${stage}`}: ${error.message.replace(/\.$/, '')}`;
}

/** Decides whether a chunk's bad records may commit as dead letters. One serves all lanes of a flow. */
export class FailurePolicy {
  readonly #input: Input;
  /** By lane: the failures that have committed, or are about to. */
  readonly #failures = new Map<string, number>();

  constructor(input: Input) {
    this.#input = input;
  }

  /** Tells the policy where a lane really stands. */
  reset({ lane, failures }: Checkpoint): void {
    this.#failures.set(lane, failures);
  }

  /** Returns the tallies for the lane's next checkpoint, or throws if the chunk must not commit. */
  admit(last: Checkpoint, ledger: Ledger): Pick<Checkpoint, 'failures' | 'failuresInARow'> {
    const { polling, skipLimit } = this.#input;
    this.reset(last);
    if (!polling) {
      const before = [...this.#failures.values()].reduce((sum, count) => sum + count);
      const excess = ledger.failures[Math.max(0, skipLimit - before)];
      if (excess) throw new BadRecordError(excess.fault, adviceFor(skipLimit));
    }
    const failures = last.failures + ledger.failures.length;
    const failuresInARow = polling ? runsAfter(last.failuresInARow, ledger, polling.pauseAfter) : {};
    this.#failures.set(last.lane, failures);
    return { failures, failuresInARow };
  }
}

function adviceFor(skipLimit: number): string {
  return skipLimit === 0
    ? 'Mend it and run again to resume, or let bad records become dead letters with skip: { limit }'
    : `That is more bad records than the skip limit of ${skipLimit}. Mend it or raise the limit, and run again to resume`;
}

/** Carries each stage's run of failures through the chunk, and throws if one reaches the limit. */
function runsAfter(before: Record<string, number>, ledger: Ledger, limit: number): Record<string, number> {
  const runs = new Map(Object.entries(before));
  for (const [stage, counts] of ledger.counts) {
    const failures = ledger.failures.filter(({ fault }: Failure) => fault.stage === stage);
    let run = runs.get(stage) ?? 0;
    let next = 0;
    for (const { fault, index } of failures) {
      run = index === next ? run + 1 : 1;
      next = index + 1;
      if (run < limit) continue;
      const advice = `That makes ${run} failures in a row, so the flow is paused as unhealthy and its backlog is kept. Mend the flow, or raise pauseAfter in poll() if the records are really bad`;
      throw new UnhealthyError(fault, advice);
    }
    if (counts.in > next) run = 0;
    if (run > 0) runs.set(stage, run);
    else runs.delete(stage);
  }
  return Object.fromEntries(runs);
}
