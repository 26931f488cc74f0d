import type { Failure } from '../core/chunk.ts';
import { isChosen } from '../core/error-match.ts';
import { FatalError } from '../core/errors.ts';
import { phaseOf } from '../core/fault.ts';
import { type FlowPlan, type Input, inputsOf } from '../core/plan.ts';
import type { SkipRule } from '../core/skip.ts';
import type { Checkpoint } from './checkpoint.ts';

/** Until the input has ended, a share is taken of at least this many records, so that an early bad one fails nothing. */
const LEAST_SAMPLE = 10_000;

/** How far a source has been read. */
export interface Reading {
  records: number;
  fraction: number | undefined;
}

export function ruleFor({ skipRules }: Input, { fault, error }: Failure): SkipRule | undefined {
  return skipRules.find((rule) => (rule.during?.includes(phaseOf(fault)) ?? true) && isChosen(rule, error));
}

/** The name of a rule's count in `Checkpoint.failures`. */
export function countNameOf({ id }: Input, rule: SkipRule | undefined): string {
  return rule?.rest?.name ?? (rule?.label ? `${id} ${rule.label}` : id);
}

/** How many bad records the rule allows before the input has ended. A share is of the input's likely size. */
export function allowanceOf({ limit, rest }: SkipRule, { isPart }: Input, { records, fraction }: Reading): number {
  if (rest) return rest.count;
  if ('count' in limit) return limit.count;
  return isPart ? Infinity : shareOf(limit.percent, Math.max(LEAST_SAMPLE, records / (fraction || 1)));
}

export function describeLimit({ limit, label }: SkipRule): string {
  return `the skip limit of ${'count' in limit ? limit.count : `${limit.percent}%`}${label && ` ${label}`}`;
}

/**
 * Throws if the checkpoints, which may be those of all partitions of a step, have more bad records than `skip` allows.
 * A share is judged only when they are final.
 */
export function checkSkipTotals(plan: FlowPlan, checkpoints: readonly Checkpoint[], isFinal: boolean): void {
  for (const input of inputsOf(plan)) checkTotalsOf(input, checkpoints, isFinal);
}

/** The rules for what follows on flows that have ended with these checkpoints. All of its sources share what is left. */
export function rulesAfter(input: Input, checkpoints: readonly Checkpoint[]): SkipRule[] {
  return input.skipRules.map((rule) => {
    const { bad, allowed } = totalsOf(input, rule, checkpoints);
    return { ...rule, rest: { name: countNameOf(input, rule), count: Math.max(0, allowed - bad) } };
  });
}

function totalsOf(
  input: Input,
  rule: SkipRule,
  checkpoints: readonly Checkpoint[],
): { read: number; bad: number; allowed: number } {
  const sumOf = (each: (checkpoint: Checkpoint) => number | undefined): number =>
    checkpoints.reduce((sum, checkpoint) => sum + (each(checkpoint) ?? 0), 0);
  const { limit } = rule;
  const read = sumOf(({ counts }) => counts[input.id]?.in);
  const bad = sumOf(({ failures }) => failures[countNameOf(input, rule)]);
  return { read, bad, allowed: 'count' in limit ? limit.count : shareOf(limit.percent, read) };
}

function checkTotalsOf(input: Input, checkpoints: readonly Checkpoint[], isFinal: boolean): void {
  for (const rule of input.skipRules) {
    const { read, bad, allowed } = totalsOf(input, rule, checkpoints);
    if (bad <= allowed || (!isFinal && 'percent' in rule.limit)) continue;
    throw new FatalError(
      `${bad} of the ${read} records read from ${input.source.identity} ${bad === 1 ? 'is' : 'are'} bad, which is more than ${describeLimit(rule)}. ` +
        'See them with millrace dead-letters. Raise the limit and run again to finish, or mend the input and pass --new-instance',
    );
  }
}

/** Judges the shares of a flow that has ended. A partition's are judged with those of the others. */
export function checkOwnShares(plan: FlowPlan, checkpoints: readonly Checkpoint[]): void {
  for (const input of inputsOf(plan)) {
    const skipRules = input.isPart ? [] : input.skipRules.filter(({ limit }) => 'percent' in limit);
    checkTotalsOf({ ...input, skipRules }, checkpoints, true);
  }
}

function shareOf(percent: number, records: number): number {
  // 0.57% of 10,000 is 57, though the floats' product falls just short.
  return Math.floor((percent * records) / 100 + 1e-6);
}
