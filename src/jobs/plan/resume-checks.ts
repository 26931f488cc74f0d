import { existsSync } from 'node:fs';
import type { ChannelContext, SourceContext } from '../../core/channel.ts';
import { kindOf, messageOf, RefusedError } from '../../core/errors.ts';
import { keys, scanValues } from '../../core/keyspace.ts';
import { loadCheckpoints, refuseOtherDestination, refuseOtherSource, sourceMarkOf } from '../../engine/checkpoint.ts';
import { onlyLooking } from '../trial/only-looking.ts';
import { outsideInputs, type StepInput, touchedByTasks } from './inputs.ts';
import type { JobPlan } from './job-plan.ts';
import { type PartStates, unitOfStep } from './part-state.ts';
import type { Unit } from './run-flow.ts';
import { pathsOf } from './watch-files.ts';

/** Refuses to resume a plan if passing over what it has done would skip work, or a new name would repeat it. */
export async function checkResumable(
  plan: JobPlan,
  instance: Unit,
  states: PartStates,
  known: readonly string[],
  context: ChannelContext,
): Promise<void> {
  refuseRenamed(plan, states, known);
  // What the plan itself changes is expected to differ.
  const own = touchedByTasks(states);
  for (const { lanes } of plan.previews.values())
    for (const { destination } of lanes) if (destination) own.add(destination.identity);
  const inputs = outsideInputs(plan, plan.previews).filter(({ source }) => !own.has(source.identity));

  for (const { name, settings } of plan.steps) {
    const [state, flow] = [states.get(name), plan.previews.get(name)];
    if (!flow || state?.status !== 'completed' || settings.always) continue;
    const unit = unitOfStep(instance, state);
    try {
      const checkpoints = await loadCheckpoints(context.shared.state, unit.instance);
      refuseOtherSource(checkpoints, flow, true);
      refuseOtherDestination(checkpoints, { ...flow, lanes: flow.lanes.filter(({ output }) => output) });
      for (const input of inputs.filter(({ step }) => step === name))
        if (await hasChanged(input, state.fingerprints?.[input.id], context))
          await reopen(input, unit, sourceMarkOf(checkpoints, input.id)?.position, context);
    } catch (error) {
      if (kindOf(error) !== 'refused') throw error;
      throw new RefusedError(
        `step '${name}' has completed, but ${messageOf(error)}. A step with always: true would run again`,
      );
    }
  }
}

/** A step may be added or removed, but both at once look like a new name for one that has done its work. */
function refuseRenamed(plan: JobPlan, states: PartStates, known: readonly string[]): void {
  const added = plan.steps.find(({ name }) => !known.includes(name));
  const gone = [...states.values()].find(
    ({ name, kind, status }) =>
      known.includes(name) && !plan.parts.has(name) && (status === 'completed' || kind === 'flow'),
  );
  if (added && gone)
    throw new RefusedError(
      `the step '${gone.name}' has run, but the plan no longer has it, and has a new step '${added.name}'. If that is the same step, ` +
        `it would do its work again, so give it its earlier name. If not, keep '${gone.name}' until the job has completed, or pass --new-instance to start over`,
    );
}

/** An input that is gone, as one that has been archived is, is no longer needed. */
async function hasChanged(
  { source }: StepInput,
  before: string | undefined,
  context: ChannelContext,
): Promise<boolean> {
  if (before === undefined || !pathsOf(source).every((path) => existsSync(path))) return false;
  return (await source.fingerprint?.(context).catch(() => before)) !== before;
}

/** A source refuses to go on from a position if what lies before it has changed. One that has only grown doesn't. */
async function reopen(
  { id, source }: StepInput,
  { instance }: Unit,
  position: unknown,
  context: ChannelContext,
): Promise<void> {
  // Partitions have no position in common, so there any change counts.
  if (position === undefined) throw new RefusedError(`${source.identity} has changed since`);
  const state: SourceContext['state'] = {
    values: (prefix) => scanValues(context.shared.state, keys.stage(instance, id) + prefix),
  };
  const reader = await onlyLooking(source).openReader(
    { ...context, showsKeys: false, instance, token: 0, state },
    { position, records: 0 },
  );
  await reader.read(1).finally(() => reader.close());
}
