import { hash } from 'node:crypto';
import type { Source } from '../../core/channel.ts';
import { encode } from '../../core/codec.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import type { JobPlan } from './job-plan.ts';
import { outcomeOf, type PartStates } from './part-state.ts';
import { pathsOf } from './watch-files.ts';

/** A source of one of a plan's flows. */
export interface StepInput {
  step: string;
  id: string;
  source: Source<unknown>;
}

/** What is kept of a completed instance's input, to tell later whether it has changed. */
export interface InputMark {
  /** Of its content, as `contentOf` gives that. */
  fingerprint: string | undefined;
  /** Of the other sources that its steps have read. */
  others?: { step: string; id: string; fingerprint: string }[];
  /** Set if some of its input can't be compared: what that is. */
  doubt?: string;
}

/** The sources of these flows, less those that an earlier step writes: these are the job's own work, and not its input. */
export function outsideInputs(plan: JobPlan, flows: ReadonlyMap<string, FlowPlan>): StepInput[] {
  return [...flows].flatMap(([step, flow]) =>
    inputsOf(flow).flatMap(({ id, source }) => (writerOf(plan, flows, step, source) ? [] : { step, id, source })),
  );
}

/** The earlier step that writes what this one reads. */
function writerOf(
  plan: JobPlan,
  flows: ReadonlyMap<string, FlowPlan>,
  step: string,
  { identity }: Source<unknown>,
): string | undefined {
  return [...flows].findLast(
    ([other, { lanes }]) =>
      lanes.some(({ destination }) => destination?.identity === identity) && plan.comesBefore(other, step),
  )?.[0];
}

/**
 * The sources that tell one piece of work from another. For a plan, those that can be compared and that each run reads,
 * so that they are the same whichever branches a run takes.
 */
export function contentOf(plan: JobPlan): StepInput[] {
  const inputs = outsideInputs(plan, plan.previews);
  return plan.onlyFlow ? inputs : inputs.filter(({ step, source }) => source.fingerprint && plan.isCertain(step));
}

export function combine(fingerprints: readonly (string | undefined)[]): string | undefined {
  if (fingerprints.length === 0 || fingerprints.includes(undefined)) return undefined;
  return fingerprints.length === 1 ? fingerprints[0] : hash('sha256', encode(fingerprints));
}

/** The flows of the steps that have ended. One that can no longer be built is left out. */
export function endedFlows(plan: JobPlan, states: PartStates): Map<string, FlowPlan> {
  const flows = new Map<string, FlowPlan>();
  for (const { name, work } of plan.steps) {
    if (!work.flow || !outcomeOf(states.get(name))) continue;
    try {
      flows.set(name, plan.previews.get(name) ?? plan.flowOf(name, (step) => outcomeOf(states.get(step))));
    } catch {
      // It depends on an outcome that has changed since.
    }
  }
  return flows;
}

export function touchedByTasks(states: PartStates): Set<string> {
  return new Set([...states.values()].flatMap(({ touched = [] }) => touched));
}

/** For a plan that has completed. */
export function markOf(plan: JobPlan, states: PartStates): InputMark {
  const ran = plan.steps.filter(({ name }) => outcomeOf(states.get(name)));
  const tasksBefore = (step: string): string[] =>
    ran.filter(({ name, work }) => work.hasEffects && plan.comesBefore(name, step)).map(({ name }) => name);
  // A task that fetches a file would fetch another one next time, so the file says nothing about the input.
  const makerOf = ({ step, source }: StepInput): string | undefined =>
    tasksBefore(step).find((task) => states.get(task)!.touched?.includes(source.identity));
  const fingerprintOf = (input: StepInput): string | undefined =>
    makerOf(input) ? undefined : states.get(input.step)?.fingerprints?.[input.id];
  const doubtAbout = (input: StepInput): string | undefined => {
    const isWatched = plan.previews.has(input.step) && pathsOf(input.source).length > 0;
    const task = makerOf(input) ?? (isWatched ? undefined : tasksBefore(input.step)[0]);
    if (task !== undefined && input.source.fingerprint) return `what the task '${task}' gives to '${input.step}'`;
    return fingerprintOf(input) === undefined ? input.source.identity : undefined;
  };

  const flows = endedFlows(plan, states);
  const inputs = outsideInputs(plan, flows).filter(({ step }) => states.get(step)!.kind !== 'statement');
  const unknown = ran.find(({ name, work }) => work.child ?? (work.flow && !flows.has(name)));
  const doubt =
    inputs.map(doubtAbout).find(Boolean) ??
    (unknown ? `the input of '${unknown.name}'` : inputs.length === 0 ? 'the input of its tasks' : undefined);
  const content = contentOf(plan);
  const fingerprint = combine(content.map(fingerprintOf));
  if (doubt !== undefined) return { fingerprint, doubt };
  const others = inputs
    .filter(({ step, id }) => !content.some((each) => each.step === step && each.id === id))
    .map((input) => ({ step: input.step, id: input.id, fingerprint: fingerprintOf(input)! }));
  return { fingerprint, ...(others.length > 0 && { others }) };
}
