import type { Fault } from '../../core/fault.ts';
import { bucketOf, keyTextOf } from '../../core/partition-key.ts';
import type { FlowPlan, LanePlan, Stage } from '../../core/plan.ts';
import { shardByGroup } from '../../core/shards.ts';
import type { Entrance, ReplayRequest } from './request.ts';

/** An entrance in the flow as it is now. With no stage, it is the lane's source or its sink. */
interface Found {
  lane: LanePlan;
  stage: Stage | undefined;
  /** The index of the first stage that the message meets. */
  from: number;
}

const TOO_LATE = {
  regrouped: 'has released its groups, so it would form one of its own, without the others of its key',
  unchecked: 'has ended and forgotten its keys, so it could let a duplicate through',
  unpaired: 'has ended, and no longer has the messages to pair it with',
};

/** The first stage of a lane with no source only gives messages out: one that failed there did so on its way in. */
export function findEntrance({ lanes }: FlowPlan, { stage: id, lane: name }: Entrance): Found | undefined {
  const found = lanes.flatMap((lane): Found[] => {
    const from = lane.stages.findLastIndex((stage, index) => stage.id === id && (index > 0 || lane.input));
    if (from >= 0) return [{ lane, stage: lane.stages[from], from }];
    if (lane.input?.id === id) return [{ lane, stage: undefined, from: 0 }];
    return lane.destination?.id === id ? [{ lane, stage: undefined, from: lane.stages.length }] : [];
  });
  return found.find(({ lane }) => lane.name === name) ?? found[0];
}

/** The lane that is to take a failed message. Its key may have been corrected, and the shards may have changed. */
export function laneFor(plan: FlowPlan, entrance: Entrance, { message, origin, group }: Fault): LanePlan {
  const found = findEntrance(plan, entrance);
  if (!found?.lane.shard) return found?.lane ?? plan.lanes[0]!;
  const { lane, stage, from } = found;
  const { index, count, key } = lane.shard!;
  // No stage changes a message between its queue and a keyed stage of the same lane.
  const isKeyed = key && lane.stages.slice(from).some(({ component }) => component.key);
  const entry = group ? { of: origin, group: group.number, index: 0 } : origin;
  const shard = isKeyed
    ? bucketOf(keyTextOf({ fields: key.parts.map(({ field }) => field) }, message) ?? '', count)
    : shardByGroup(entry, count, (depth) => stage?.aggregated[depth - 1] ?? false);
  return plan.lanes[plan.lanes.indexOf(lane) - index + (shard ?? index)]!;
}

/** Why the letter can't be replayed into this flow, if it can't. */
export function whyRefused(plan: FlowPlan, { all, force }: ReplayRequest): string | undefined {
  for (const entrance of all) {
    const found = findEntrance(plan, entrance);
    if (!found)
      return `the flow no longer has a stage '${entrance.stage}'. Give that name to the stage that is to take it`;
    const reason =
      unfitMessage(entrance, found, force) ??
      unfitStage(entrance, found) ??
      (plan.supplement === undefined ? undefined : tooLate(plan, found, force));
    if (reason) return reason;
  }
  return undefined;
}

function unfitMessage(
  { as, isText, partsGiven, place }: Entrance,
  { lane }: Found,
  force: boolean,
): string | undefined {
  if (isText) return `the message of ${place} could only be kept as text. Correct it first`;
  if (as === 'unparsable' || (as === 'record' && !lane.input?.source.reparse))
    return `the source of ${place} can't read one record again. Correct it first, with the message that it should have become, or mend it at the source and discard the letter`;
  if (partsGiven && !force)
    return `${partsGiven} of its parts had gone on before the split failed, and would be given again. Pass --force if that does no harm`;
  return undefined;
}

function unfitStage({ stage: id, depth, as, isAwaited }: Entrance, { stage }: Found): string | undefined {
  if (!stage) return undefined;
  const isGroup = as === 'group';
  // A group's own origin lies outside the split that its aggregate closes, and a split's record inside the one it opens.
  const expected = stage.depth + (isGroup ? -1 : as === 'parsed' ? 1 : 0);
  const fits =
    depth === expected &&
    (stage.aggregated[depth - 1] ?? false) === isAwaited &&
    (!isGroup || stage.component.nesting === -1);
  return fits ? undefined : `the splits and aggregates around '${id}' have changed since it failed`;
}

/** Stages that have acted on the end of their input can't take a message as they would have. */
function tooLate(plan: FlowPlan, { lane, from }: Found, force: boolean): string | undefined {
  for (const { id, component } of stagesFrom(plan, lane, from)) {
    const fate = component.latecomers?.fate;
    if (fate === undefined || fate === 'apart' || (force && fate !== 'unpaired')) continue;
    return `'${id}' ${TOO_LATE[fate]}. Mend the input or the flow, and run the job with --new-instance${fate === 'unpaired' ? '' : ', or pass --force'}`;
  }
  return undefined;
}

function* stagesFrom(plan: FlowPlan, lane: LanePlan, from: number): Generator<Stage> {
  const ahead = lane.stages.slice(from);
  yield* ahead;
  for (const next of plan.lanes)
    if (next.after.includes(lane.name) && ahead.some(({ id }) => id === next.stages[0]!.id) && !next.shard?.index)
      yield* stagesFrom(plan, next, 1);
}
