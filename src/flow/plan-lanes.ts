import type { Component } from '../core/component.ts';
import { WRITE } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import type { FlowPlan, LanePlan, Stage } from '../core/plan.ts';
import type { Sharding } from '../core/shards.ts';
import {
  type BranchHead,
  discardsIn,
  type End,
  type Fork,
  type InputHead,
  type Junction,
  type Outline,
} from './outline.ts';
import { keepsOrder, ONE_LANE, outOfOrder, regroupingFor } from './regrouping.ts';
import { scoped, StageIds } from './stage-ids.ts';

/** A split as one path of the flow sees it. Past a fan-out each path has its own, since each may gather the parts or not. */
interface Split {
  /** That of the stage that has opened it. */
  readonly id: string;
  aggregated: boolean;
  /** The same split on the paths that lead here. */
  readonly before: readonly Split[];
}

/** Whether a split is aggregated is known only at the end, so stages are made then. */
interface OpenLane extends Omit<{ -readonly [Field in keyof LanePlan]: LanePlan[Field] }, 'stages'> {
  readonly stages: { id: string; component: Component; isCaught?: boolean; make(): Stage }[];
}

/** Where the next stage goes. */
interface Cursor {
  readonly lane: OpenLane;
  readonly scope: string;
  readonly splits: readonly Split[];
}

/** Cuts a flow into lanes, gives each stage its id, and pairs each aggregate with its split. */
export function planLanes(outline: Outline, end: End | undefined): FlowPlan {
  return new Planner(outline).plan(outline, end);
}

class Planner {
  readonly #ids: StageIds;
  readonly #lanes: OpenLane[] = [];
  /** The branches that have been begun, until their outlines reach them. */
  readonly #branches = new Map<BranchHead, Cursor>();
  /** Those that keep what they know of their other ends in themselves, and so can't be in two places. */
  readonly #used = new Set<Junction | Fork>();

  /** The lanes in which the messages of several shards meet, with the queue that has those shards. */
  readonly #mixed = new Map<OpenLane, string>();

  constructor(outline: Outline) {
    this.#ids = new StageIds(outline);
  }

  plan(outline: Outline, end: End | undefined): FlowPlan {
    this.#end(this.#follow(outline), end);
    const lanes = this.#lanes.map((lane) => ({
      ...lane,
      stages: lane.stages.map((stage) => ({ ...stage.make(), isCaught: stage.isCaught ?? false })),
    }));
    refuseSharing(lanes);
    refuseShardsInPartitions(lanes);
    for (const lane of lanes) refuseParting(lane);
    const discards = discardsIn(outline);
    const kept = discards.find((id) => this.#ids.has(id));
    if (kept !== undefined) throw new RefusedError(`discardState() names '${kept}', which is still in the flow`);
    return { kind: 'flow', lanes, discards };
  }

  #follow({ head, steps }: Outline): Cursor {
    let cursor = 'source' in head ? this.#read(head) : 'ends' in head ? this.#join(head) : this.#takeOver(head);
    for (const step of steps) cursor = 'branches' in step ? this.#fork(cursor, step) : this.#add(cursor, step);
    return cursor;
  }

  #add(cursor: Cursor, component: Component): Cursor {
    const id = this.#ids.ofStage(cursor.scope, component);
    const { shards, stages } = cursor.lane;
    const sharding = shards && regroupingFor({ shards, stages }, id, component, cursor.splits.at(-1)?.id);
    const next = sharding ? this.#regroup(cursor, id, sharding) : cursor;
    const mixedBy = this.#mixed.get(next.lane);
    if (component.needsOrder && mixedBy !== undefined) throw outOfOrder(id, mixedBy);
    return place(next, id, component);
  }

  /** If the lane has shards, ends it in a queue that shares their messages out anew for the stage `before`. */
  #regroup(cursor: Cursor, before: string, sharding: Sharding, what: string = 'queue'): Cursor {
    const { shards, stages } = cursor.lane;
    if (!shards) return cursor;
    const { enqueue, dequeue } = stages[0]!.component.shards!.regroup(sharding);
    const id = this.#ids.fixed(before, what);
    place(cursor, id, enqueue);
    return this.#begin([cursor], id, dequeue, cursor, shards.queue);
  }

  #read({ name, ...input }: InputHead): Cursor {
    const id = this.#ids.ofInput(name);
    const scope = this.#lanes.length === 0 ? '' : id;
    const lane = { name: id, input: { id, ...input }, after: [], stages: [] };
    this.#lanes.push(lane);
    return { lane, scope, splits: [] };
  }

  #takeOver(head: BranchHead): Cursor {
    const cursor = this.#branches.get(head);
    this.#branches.delete(head);
    if (cursor) return cursor;
    throw new RefusedError('a branch must use the flow that it is given once, and no other branch may use it');
  }

  #join(junction: Junction): Cursor {
    const { ends, start, keepsSplits } = junction;
    const reached = ends.map(({ outline }) => this.#follow(outline));
    const { scope, splits } = reached[0]!;
    this.#useOnce(junction, start);
    const id = this.#ids.ofStage(scope, start);
    // Only a queue takes the messages of several shards.
    const cursors = reached.map((cursor, index) =>
      start.kind === 'queue' ? cursor : this.#regroup(cursor, id, ONE_LANE, `queue-${index + 1}`),
    );
    for (const [index, { component }] of ends.entries()) place(cursors[index]!, id, component, !keepsSplits);
    return this.#begin(cursors, id, start, { scope, splits: keepsSplits ? splits : [] });
  }

  #fork(cursor: Cursor, fork: Fork): Cursor {
    const { component, branches, endsSplits, rejoin } = fork;
    this.#useOnce(fork, component);
    const id = this.#ids.ofStage(cursor.scope, component);
    const copy = (): Split[] => cursor.splits.map((before) => ({ id: before.id, aggregated: false, before: [before] }));
    const [onward, rejoined] = [copy(), copy()];
    const paths = branches.map(({ label, head, rejoin: isRejoining }) => {
      const scope = label === undefined ? id : scoped(id, label);
      const splits = endsSplits ? [] : isRejoining ? rejoined : copy();
      return {
        id: this.#ids.fixed(scope, 'queue', head.queue.dequeue.name),
        label,
        rejoins: isRejoining !== undefined,
        scope,
        splits,
      };
    });
    place(cursor, id, component, false, () => ({
      outlets: {
        onward: aggregatedOf(onward),
        branches: paths.map(({ id: queue, label, rejoins, splits }) => ({
          id: queue,
          label,
          rejoins,
          aggregated: aggregatedOf(splits),
        })),
      },
    }));

    const rejoinId = rejoin ? this.#ids.fixed(id, 'queue') : '';
    const returning: Cursor[] = [];
    for (const [index, branch] of branches.entries()) {
      const path = paths[index]!;
      place({ ...path, lane: cursor.lane }, path.id, branch.head.queue.enqueue, false, () => ({ aside: true }));
      this.#branches.set(branch.head, this.#begin([cursor], path.id, branch.head.queue.dequeue, path));
      const last = this.#follow(branch.outline);
      if (branch.rejoin) returning.push(leadBack(last, path.splits, rejoinId, branch.rejoin));
      else this.#end(last, branch.end);
    }
    if (!rejoin) return { ...cursor, splits: onward };
    const splits = rejoined.map((split, depth) => ({
      id: split.id,
      aggregated: false,
      before: returning.map((path) => path.splits[depth]!),
    }));
    return this.#begin(returning, rejoinId, rejoin, { scope: cursor.scope, splits });
  }

  #begin(
    feeders: readonly Cursor[],
    id: string,
    start: Component,
    { scope, splits }: Omit<Cursor, 'lane'>,
    queue: string = id,
  ): Cursor {
    const shards = start.shards && { count: start.shards.count, key: start.shards.key, queue };
    const lane = { name: id, after: feeders.map((feeder) => feeder.lane.name), stages: [], ...(shards && { shards }) };
    for (const { lane: feeder } of feeders) {
      const mixedBy =
        feeder.shards && !keepsOrder(feeder.shards, shards) ? feeder.shards.queue : this.#mixed.get(feeder);
      if (mixedBy !== undefined) this.#mixed.set(lane, mixedBy);
    }
    this.#lanes.push(lane);
    return place({ lane, scope, splits }, id, start);
  }

  #end(last: Cursor, end: End | undefined): void {
    if (!end) return;
    const { sink, columns, findColumns, retry } = end;
    const { identity } = sink;
    const id = this.#ids.fixed(last.scope, WRITE);
    const cursor = 'component' in sink || sink.inParallel ? last : this.#regroup(last, id, ONE_LANE);
    const { lane } = cursor;
    if ('component' in sink) {
      place(cursor, id, sink.component as Component);
    } else {
      const other = this.#lanes.find(({ output }) => output?.sink.identity === identity)?.destination;
      if (other && !sink.keepsNothing)
        throw new RefusedError(
          `both ${other.id} and ${id} write to ${identity}. Let the branches return their flows, and write once after them`,
        );
      lane.output = { sink, columns, findColumns, retry };
    }
    lane.destination = { id, identity };
  }

  #useOnce(part: Junction | Fork, { kind }: Component): void {
    if (this.#used.has(part))
      throw new RefusedError(`the same ${kind} leads into the flow twice. Build each of the two with calls of its own`);
    this.#used.add(part);
  }
}

/** A shared queue has one reader, and a flow that fed its own could fill it and wait for itself. */
function refuseSharing(lanes: readonly LanePlan[]): void {
  for (const lane of lanes) {
    if (lane.input?.source.keyPrefix === undefined) continue;
    const { identity } = lane.input.source;
    if (lanes.some(({ destination }) => destination?.identity === identity))
      throw new RefusedError(`the flow both reads and writes ${identity}, which would make a cycle`);
    if (lanes.some((other) => other !== lane && other.input?.source.identity === identity))
      throw new RefusedError(`the flow reads ${identity} twice, but each of its messages can be taken only once`);
  }
}

function refuseShardsInPartitions(lanes: readonly LanePlan[]): void {
  const queue = lanes.find(({ shards }) => shards)?.shards?.queue;
  if (queue !== undefined && lanes.some(({ input }) => input?.partitions))
    throw new RefusedError(
      `the flow has partitions, so the queue '${queue}' can't have shards too. Use one of the two`,
    );
}

/** Records that are to commit together must reach their sink in the chunk that they were read in. */
function refuseParting({ input, stages }: LanePlan): void {
  const holder = stages.find(({ component, aside }) => component.holds && !component.nesting && !aside);
  if (input?.together && holder)
    throw new RefusedError(
      `the chunk of '${input.id}' keeps related records in one commit, but '${holder.id}' holds messages and gives them out in chunks of its own. Remove one of the two, or make one message of each group with aggregateBy()`,
    );
}

function place(
  cursor: Cursor,
  id: string,
  component: Component,
  endsSplits: boolean = component.endsSplits ?? false,
  extra?: () => Partial<Stage>,
): Cursor {
  const { stages } = cursor.lane;
  if (component.catches) catchFailures(stages.at(-1), component);
  const flattens = endsSplits && cursor.splits.length > 0;
  const open = endsSplits ? [] : cursor.splits;
  const splits = component.nesting === 1 ? [...open, { id, aggregated: false, before: [] }] : open;
  stages.push({
    id,
    component,
    make: () => ({
      id,
      component,
      depth: open.length,
      aggregated: aggregatedOf(splits),
      splits: splits.map((split) => split.id),
      flattens,
      ...extra?.(),
    }),
  });
  if (component.nesting !== -1) return { ...cursor, splits };
  if (open.length === 0) throw new RefusedError(`${id} has no split() before it whose parts it could gather`);
  markAggregated(open.at(-1)!);
  return { ...cursor, splits: open.slice(0, -1) };
}

function catchFailures(before: OpenLane['stages'][number] | undefined, { kind }: Component): void {
  if (!before?.component.calls)
    throw new RefusedError(
      `${kind}() must come right after a stage that calls a function for each message, such as transform()`,
    );
  before.isCaught = true;
}

function leadBack(last: Cursor, given: readonly Split[], id: string, component: Component): Cursor {
  const descends = (split: Split | undefined, from: Split): boolean =>
    split !== undefined && (split === from || split.before.some((earlier) => descends(earlier, from)));
  if (last.splits.length !== given.length || !given.every((split, depth) => descends(last.splits[depth], split)))
    throw new RefusedError(
      `the branch ${last.scope} leads back into the flow, so it must aggregate what it splits, and nothing else`,
    );
  return place(last, id, component);
}

function markAggregated(split: Split): void {
  split.aggregated = true;
  for (const earlier of split.before) markAggregated(earlier);
}

function aggregatedOf(splits: readonly Split[]): boolean[] {
  return splits.map(({ aggregated }) => aggregated);
}
