import { isDeepStrictEqual } from 'node:util';
import type { Failure, Ledger } from '../core/chunk.ts';
import { READ } from '../core/counts.ts';
import { FatalError } from '../core/errors.ts';
import type { Fault } from '../core/fault.ts';
import { lineageOf, replayOf } from '../core/origin.ts';
import { type FlowPlan, type Input, inputsOf, type LanePlan } from '../core/plan.ts';
import type { SkipRule } from '../core/skip.ts';
import type { Checkpoint } from './checkpoint.ts';
import { inputOf } from './places.ts';
import { allowanceOf, countNameOf, describeLimit, type Reading, ruleFor } from './skip-limits.ts';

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
  /** By source, likewise. */
  readonly #readings = new Map<string, Reading>();

  constructor(plan: FlowPlan) {
    const limits = inputsOf(plan).flatMap(({ polling }) => polling?.pauseAfter ?? []);
    this.#plan = plan;
    this.#pauseAfter = limits.length > 0 ? Math.min(...limits) : undefined;
    this.#behindStore = new Set(plan.lanes.flatMap(stagesBehindStore));
  }

  /** The same as `checkSkipLimit`, for a chunk that follows these counts of bad records. */
  static checkAfter(plan: FlowPlan, counts: readonly Checkpoint['failures'][], ledger: Ledger): void {
    const policy = new FailurePolicy(plan);
    for (const [index, failures] of counts.entries()) policy.#failures.set(String(index), failures);
    policy.checkSkipLimit(ledger);
  }

  /** Tells the policy where a lane really stands. */
  reset({ lane, failures, counts, source }: Checkpoint): void {
    this.#failures.set(lane, failures);
    if (source) this.#readings.set(lane, { records: counts[lane]?.in ?? 0, fraction: source.fraction });
  }

  /** Throws if the bad records that the chunk has so far are more than a finite job may still pass over. */
  checkSkipLimit({ failures, source, counts: stages }: Ledger): void {
    if (this.#pauseAfter !== undefined || failures.length === 0) return;
    const counts = new Map<string, number>();
    for (const failure of failures) {
      const { fault } = failure;
      const input = this.#inputOf(fault);
      const rule = ruleFor(input, failure);
      const name = countNameOf(input, rule);
      const before = counts.get(name) ?? [...this.#failures.values()].reduce((sum, lane) => sum + (lane[name] ?? 0), 0);
      counts.set(name, before + 1);
      const { records = 0, fraction } = this.#readings.get(input.id) ?? {};
      const own = source && stages.get(input.id);
      const reading = own ? { records: records + own.in, fraction: source.fraction } : { records, fraction };
      if (rule && before < allowanceOf(rule, input, reading)) continue;
      throw new BadRecordError(fault, this.#adviceOn(fault, input, rule), fault.stage === input.id);
    }
  }

  /** Returns the tallies for the lane's next checkpoint, or throws if the chunk must not commit. */
  admit(last: Checkpoint, ledger: Ledger): Pick<Checkpoint, 'failures' | 'failuresInARow'> {
    const pauseAfter = this.#pauseAfter;
    this.reset(last);
    this.checkSkipLimit(ledger);
    const failures = { ...last.failures };
    for (const failure of ledger.failures.filter(isFirstFailure)) {
      const input = this.#inputOf(failure.fault);
      const name = countNameOf(input, ruleFor(input, failure));
      failures[name] = (failures[name] ?? 0) + 1;
    }
    const failuresInARow = pauseAfter === undefined ? {} : runsAfter(last.failuresInARow, ledger, pauseAfter);
    this.#failures.set(last.lane, failures);
    const read = (last.counts[last.lane]?.in ?? 0) + (ledger.counts.get(last.lane)?.in ?? 0);
    if (ledger.source) this.#readings.set(last.lane, { records: read, fraction: ledger.source.fraction });
    return { failures, failuresInARow };
  }

  #adviceOn({ stage, error }: Fault, { skipRules }: Input, rule: SkipRule | undefined): string {
    const mend = this.#behindStore.has(stage) ? 'The message is already in the store, so mend the flow' : 'Mend it';
    if (rule && !isDeepStrictEqual(rule.limit, { count: 0 }))
      return `That is more bad records than ${describeLimit(rule)}. ${mend} or raise the limit, and run again to resume`;
    if (rule || skipRules.length === 0)
      return `${mend} and run again to resume, or let bad records become dead letters with skip: { limit }`;
    return `No skip rule takes this ${error.name}. ${mend} or add a rule, and run again to resume`;
  }

  /** A bad record counts against the limit of the source that it came from. */
  #inputOf({ origin }: Fault): Input {
    return inputOf(this.#plan, lineageOf(origin)) ?? this.#plan.lanes[0]!.input!;
  }
}

/** A replayed message has been counted before. */
function isFirstFailure({ fault }: Failure): boolean {
  return !replayOf(fault.origin);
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
      // A message that may be a repeat says nothing of the flow's health.
      const own = failures.filter(
        (failure) =>
          failure.fault.stage === stage && isFirstFailure(failure) && failure.fault.error.name !== 'InDoubtError',
      );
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
