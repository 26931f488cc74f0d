import type { Failure, Ledger } from '../core/chunk.ts';
import { READ } from '../core/counts.ts';
import { FatalError } from '../core/errors.ts';
import type { Fault } from '../core/fault.ts';
import { lineageOf } from '../core/origin.ts';
import { type FlowPlan, type Input, inputsOf, type LanePlan } from '../core/plan.ts';
import type { Checkpoint } from './checkpoint.ts';
import { inputOf } from './places.ts';

export class BadRecordError extends FatalError {
  override name = 'BadRecordError';
  readonly fault: Fault;

  constructor(fault: Fault, advice: string, isRead: boolean = fault.stage === READ) {
    super(`${describe(fault, isRead)}. ${advice}`);
    this.fault = fault;
  }
}

export class UnhealthyError extends BadRecordError {
  override name = 'UnhealthyError';
}

function describe({ place, stage, error }: Fault, isRead: boolean): string {
  return `${place}${isRead ? '' : `, at ${stage}`}: ${error.message.replace(/\.$/, '')}`;
}

/** Decides whether a chunk's bad records may commit as dead letters. One serves all lanes of a flow. */
export class FailurePolicy {
  readonly #plan: FlowPlan;
  /** Set if the flow polls. */
  readonly #pauseAfter: number | undefined;
  /** Stages that get their messages from the store, where mending the input doesn't reach them. */
  readonly #behindStore: Set<string>;
  /** By lane: the failures that have committed, or are about to. */
  readonly #failures = new Map<string, Checkpoint['failures']>();

  constructor(plan: FlowPlan) {
    const limits = inputsOf(plan).flatMap(({ polling }) => polling?.pauseAfter ?? []);
    this.#plan = plan;
    this.#pauseAfter = limits.length > 0 ? Math.min(...limits) : undefined;
    this.#behindStore = new Set(plan.lanes.flatMap(stagesBehindStore));
  }

  /** Tells the policy where a lane really stands. */
  reset({ lane, failures }: Checkpoint): void {
    this.#failures.set(lane, failures);
  }

  /** Throws if the bad records that the chunk has so far are more than a finite job may still pass over. */
  checkSkipLimit({ failures }: Ledger): void {
    if (this.#pauseAfter !== undefined || failures.length === 0) return;
    const counts = new Map<string, number>();
    for (const { fault } of failures) {
      const { id, skipLimit } = this.#inputOf(fault);
      const before = counts.get(id) ?? [...this.#failures.values()].reduce((sum, lane) => sum + (lane[id] ?? 0), 0);
      counts.set(id, before + 1);
      if (before < skipLimit) continue;
      const mend = this.#behindStore.has(fault.stage)
        ? 'The message is already in the store, so mend the flow'
        : 'Mend it';
      throw new BadRecordError(
        fault,
        skipLimit === 0
          ? `${mend} and run again to resume, or let bad records become dead letters with skip: { limit }`
          : `That is more bad records than the skip limit of ${skipLimit}. ${mend} or raise the limit, and run again to resume`,
        fault.stage === id,
      );
    }
  }

  /** Returns the tallies for the lane's next checkpoint, or throws if the chunk must not commit. */
  admit(last: Checkpoint, ledger: Ledger): Pick<Checkpoint, 'failures' | 'failuresInARow'> {
    const pauseAfter = this.#pauseAfter;
    this.reset(last);
    this.checkSkipLimit(ledger);
    const failures = { ...last.failures };
    for (const { fault } of ledger.failures) {
      const { id } = this.#inputOf(fault);
      failures[id] = (failures[id] ?? 0) + 1;
    }
    const failuresInARow = pauseAfter === undefined ? {} : runsAfter(last.failuresInARow, ledger, pauseAfter);
    this.#failures.set(last.lane, failures);
    return { failures, failuresInARow };
  }

  /** A bad record counts against the limit of the source that it came from. */
  #inputOf({ origin }: Fault): Input {
    return inputOf(this.#plan, lineageOf(origin)) ?? this.#plan.lanes[0]!.input!;
  }
}

/** The stages after a queue or delay. Its own failures are met on the way in, before anything is stored. */
function stagesBehindStore({ input, stages, destination }: LanePlan): string[] {
  const all = [...stages, ...(destination ? [destination] : [])].map(({ id }) => id);
  if (input?.source.keyPrefix !== undefined) return all;
  const first = stages.findIndex(({ component, aside }) => component.holds && !component.nesting && !aside);
  return first < 0 ? [] : all.slice(first + 1);
}

/** Carries each stage's runs of failed messages and failed groups through the chunk. */
function runsAfter(before: Record<string, number>, ledger: Ledger, limit: number): Record<string, number> {
  const runs = new Map(Object.entries(before));
  for (const [stage, counts] of ledger.counts) {
    const series = [
      { name: stage, failures: ledger.failures, handled: ledger.handled.get(stage) ?? counts.in },
      { name: `${stage}/groups`, failures: ledger.failedGroups, handled: counts.created },
    ];
    for (const { name, failures, handled } of series) {
      const own = failures.filter(({ fault }) => fault.stage === stage);
      runs.set(name, runAfter(runs.get(name) ?? 0, own, handled, limit));
    }
  }
  return Object.fromEntries([...runs].filter(([, run]) => run > 0));
}

/** How many failures in a row end the `handled` messages. Throws if a run reaches the limit. */
function runAfter(before: number, failures: Failure[], handled: number, limit: number): number {
  let run = before;
  let next = 0;
  for (const { fault, index } of failures) {
    run = index === next ? run + 1 : 1;
    next = index + 1;
    if (run < limit) continue;
    const advice = `That makes ${run} failures in a row, so the flow is paused as unhealthy and the rest of its backlog is kept${before > 0 ? ' (earlier ones are dead letters)' : ''}. Mend the flow, or raise pauseAfter in poll() if the records are really bad`;
    throw new UnhealthyError(fault, advice);
  }
  return handled > next ? 0 : run;
}
