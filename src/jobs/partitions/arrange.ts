import { isDeepStrictEqual } from 'node:util';
import type { Sink } from '../../core/channel.ts';
import { keepsShape } from '../../core/component.ts';
import { RefusedError } from '../../core/errors.ts';
import type { Partitioning } from '../../core/partition.ts';
import { type FlowPlan, type Input, inputsOf, isPolling, type LanePlan, type Stage } from '../../core/plan.ts';
import { type KeyField, nameOfKey, type PartitionKey } from '../../core/partition-key.ts';
import { isEachOf } from './each-of.ts';

/** How a flow's records are shared out, such that each keyed stage sees all of a key in one partition. */
export interface Arrangement extends Omit<Partitioning, 'key'> {
  /** The key of each source, by its id. Without them there is one source, which cuts itself. */
  readonly keys: ReadonlyMap<string, PartitionKey> | undefined;
  /** The stages whose messages may have changed since they were read, and whose keys are therefore checked as they come. */
  readonly checked: ReadonlyMap<Stage, PartitionKey>;
}

/** Where the messages of one lane enter a keyed stage. */
interface Entrance {
  stage: Stage;
  fields: KeyField[];
  /** The first source that they descend from, and whether they are still its records. */
  input: Input;
  isUnchanged: boolean;
}

/** Throws a `RefusedError` if there is no way. */
export function arrange(flow: FlowPlan): Arrangement {
  if (isPolling(flow)) throw new RefusedError('a flow that polls never ends, so it has no partitions');
  const inputs = inputsOf(flow);
  const { key, ...asked } = agreedBy(inputs);
  const entrances = flow.lanes.flatMap((lane) => entrancesOf(lane, flow));
  if (asked.range === undefined && (key || entrances.length > 0 || inputs.length > 1))
    return { ...asked, ...byKey(inputs, entrances) };
  if (inputs.length > 1)
    throw new RefusedError(
      "two sources don't order their values alike, so their ranges would not hold the same keys. Use partitions: { hash }",
    );
  for (const { stage, isUnchanged } of entrances) {
    const { parts } = stage.component.key!;
    if (!isUnchanged || !parts.some(({ field, as }) => field === asked.range && as !== 'decimal'))
      throw parted(stage, `ranges of '${asked.range}'`);
  }
  return { ...asked, keys: undefined, checked: new Map() };
}

/** What only the real channels tell, and not those that a trial puts in their place. */
export function refuseUnpartitionable(flow: FlowPlan): void {
  const arrangement = arrange(flow);
  for (const { source } of inputsOf(flow)) {
    if (source.keyPrefix !== undefined) throw takenOnce(source.identity);
    if (!arrangement.keys && !source.partition)
      throw new RefusedError(
        `${source.identity} can't be cut into partitions. Give each its own source with eachOf(), or have each read all and keep its share with partitions: { hash }`,
      );
  }
  const ordered = flow.lanes.find(
    ({ input, output }) => input?.together && output?.sink.inParallel && needsOrder(output.sink, flow, arrangement),
  );
  if (ordered)
    throw new RefusedError(
      `the chunk of '${ordered.name}' keeps related records in one commit, but the rows for ${ordered.destination!.identity} would be consolidated in chunks of their own. Use partitions: { hash } with a key that they share`,
    );
  const isSorted = (lane: LanePlan): boolean =>
    ['sort', 'merge'].includes(lane.stages[0]?.component.kind ?? '') && !lane.input
      ? true
      : lane.after.some((name) => isSorted(laneNamed(flow, name)));
  const sorted = flow.lanes.find((lane) => lane.output?.sink.keepsOrder && isSorted(lane));
  if (sorted)
    throw new RefusedError(
      `each partition sorts only its own records, so ${sorted.destination!.identity} would not be in order. Put {partition} in its name, or sort in a later step`,
    );
}

/** Whether rows with one key may lie in several stretches of a source, whose order then says which of them wins. */
export function needsOrder(
  { lastWinsBy }: Sink<unknown>,
  flow: FlowPlan,
  { keys, range, ordered }: Arrangement,
): boolean {
  if (!lastWinsBy || keys || ordered === false || isEachOf(inputsOf(flow)[0]!.source)) return false;
  return range === undefined || !lastWinsBy.includes(range);
}

export function takenOnce(source: string): RefusedError {
  return new RefusedError(`each message of ${source} can be taken only once, so partitions can't share it`);
}

function agreedBy(inputs: readonly Input[]): Partitioning {
  const all = inputs.flatMap(({ partitions }) => partitions ?? []);
  function agreed<Name extends keyof Partitioning>(name: Name): Partitioning[Name] | undefined {
    const [first, ...others] = all.map((each) => each[name]).filter((value) => value !== undefined);
    if (name === 'key' || others.every((other) => isDeepStrictEqual(other, first))) return first;
    throw new RefusedError(`the sources of a flow must be partitioned alike, but they differ in ${name}`);
  }
  const values = agreed('values');
  if (values && all.some((each) => (each.key && !each.values) || each.count))
    throw new RefusedError('the sources of a flow must be partitioned alike, but only one goes by values');
  return {
    count: agreed('count'),
    threads: agreed('threads'),
    ordered: agreed('ordered'),
    range: agreed('range'),
    key: agreed('key'),
    values,
  };
}

function entrancesOf(lane: LanePlan, flow: FlowPlan): Entrance[] {
  const root = rootOf(lane, flow);
  return lane.stages.flatMap((stage, at) => {
    const { key } = stage.component;
    const isUnchanged = root.isUnchanged && lane.stages.slice(0, at).every(passesOn);
    return key ? { stage, fields: key.parts.map(({ field }) => field), input: root.input, isUnchanged } : [];
  });
}

function rootOf(lane: LanePlan, flow: FlowPlan): Pick<Entrance, 'input' | 'isUnchanged'> {
  if (lane.input) return { input: lane.input, isUnchanged: true };
  const feeder = laneNamed(flow, lane.after[0]!);
  const { input, isUnchanged } = rootOf(feeder, flow);
  // The stage that feeds this lane is also its first.
  const before = feeder.stages.slice(
    0,
    feeder.stages.findLastIndex(({ id }) => id === lane.name),
  );
  return { input, isUnchanged: isUnchanged && lane.after.length === 1 && before.every(passesOn) };
}

function passesOn({ aside, component }: Stage): boolean {
  return aside === true || keepsShape(component);
}

function laneNamed({ lanes }: FlowPlan, name: string): LanePlan {
  return lanes.find((lane) => lane.name === name)!;
}

/** A source that names no key takes that of the first keyed stage which its records reach. */
function byKey(inputs: readonly Input[], entrances: readonly Entrance[]): Pick<Arrangement, 'keys' | 'checked'> {
  const keys = new Map<string, PartitionKey>();
  const checked = new Map<Stage, PartitionKey>();
  for (const { id, partitions } of inputs)
    if (partitions?.key) keys.set(id, { fields: partitions.key.parts.map(({ field }) => field) });

  for (const id of new Set(entrances.map(({ stage }) => stage.id))) {
    const sides = entrances.filter(({ stage }) => stage.id === id);
    // All sides of a join go by the same positions of their keys, so equal keys give equal partitions.
    const positions = sides.map((side) => positionsIn(side, keys.get(side.input.id))).find(Boolean);
    for (const { stage, fields, input, isUnchanged } of sides) {
      const own = narrowed(fields, positions);
      if (!keys.has(input.id) && isUnchanged) keys.set(input.id, own);
      const key = keys.get(input.id);
      if (!key) throw needsKey(input, stage);
      if (isUnchanged && isDeepStrictEqual(key, own)) continue;
      const areNames = [...key.fields, ...own.fields].every((field) => typeof field === 'string');
      if (areNames && (isUnchanged || key.fields.length !== own.fields.length))
        throw parted(stage, `${nameOfKey(key.fields)} of ${input.source.identity}`);
      checked.set(stage, own);
    }
  }
  const keyless = inputs.find(({ id }) => !keys.has(id));
  if (keyless) throw needsKey(keyless);
  return { keys, checked };
}

/** Where a source's key lies within a stage's, if it does. */
function positionsIn({ fields }: Entrance, key: PartitionKey | undefined): number[] | undefined {
  const positions = key?.fields.map((field) => fields.indexOf(field));
  const isWhole = isDeepStrictEqual(key?.fields, fields);
  return isWhole || key?.positions || positions?.includes(-1) ? undefined : positions;
}

function narrowed(fields: KeyField[], positions: number[] | undefined): PartitionKey {
  if (!positions) return { fields };
  return fields.length === 1 ? { fields, positions } : { fields: positions.map((at) => fields[at]!) };
}

function needsKey({ source }: Input, stage?: Stage): RefusedError {
  const why = stage
    ? `${stage.id} must see all of a key in one partition, but the records of ${source.identity} are changed on their way to it`
    : `nothing says how to share out the records of ${source.identity}`;
  return new RefusedError(
    `${why}. Give its read() the key as those records have it, as in partitions: { hash: 'account' }`,
  );
}

function parted({ id, component }: Stage, by: string): RefusedError {
  const key = nameOfKey(component.key!.parts.map(({ field }) => field));
  return new RefusedError(
    `${id} goes by ${key}, and must see all of a key in one partition, but the partitions go by ${by}. Use partitions: { hash } with its key or a part of that, or move it to a later step`,
  );
}
