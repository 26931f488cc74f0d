import type { QueueView, Wait } from '../core/flow-view.ts';
import type { LaneGauge } from './lane-gauge.ts';
import type { StageGauge } from './stage-gauge.ts';

/** A part that holds its lane back for less of the time than this is only doing its work. */
const LEAST_SHARE = 0.15;

/** Behind a quiet source, a chunk that stays in one place for this long is what the flow waits for. */
const STALL = 1000;

/** A queue that is this full holds its feeders back by its capacity, and not by the work of storing. */
const FULL = 0.5;

const DELAYS = new Set(['delay', 'waitUntil']);

/** Finds what holds a flow back, at one instant. */
export class Bottleneck {
  readonly #lanes: readonly LaneGauge[];
  readonly #holds: (stage: string) => number;
  readonly #queues: readonly QueueView[];
  readonly #now: number;

  /** Each lane comes after those that feed it. `holds` gives the number of messages in a stage's state. */
  constructor(
    lanes: readonly LaneGauge[],
    holds: (stage: string) => number,
    queues: readonly QueueView[],
    now: number,
  ) {
    this.#lanes = lanes;
    this.#holds = holds;
    this.#queues = queues;
    this.#now = now;
  }

  /** The most telling comes first: trouble, a part that can't keep up, messages that pile up, and only then the source. */
  ofFlow(): Wait | undefined {
    const now = this.#now;
    return (
      this.#first(
        (lane) => lane.trouble.at(now) ?? firstOf([...lane.parts, lane.input], (part) => part.trouble.at(now)),
      ) ??
      this.#slowest() ??
      this.#first((lane) => firstOf([...lane.parts, lane.input], (part) => this.#limitOf(part))) ??
      this.#first((lane) => this.#stalled(lane)) ??
      this.#first((lane) => (lane.isSourceIdle ? undefined : sourceOf(lane))) ??
      this.#first((lane) => firstOf(lane.stages, (stage) => this.#delayOf(lane, stage))) ??
      this.#first(sourceOf) ??
      this.#first((lane) => lane.oldestChunk && this.#blame(lane, lane.oldestChunk))
    );
  }

  /** What keeps a part from working, if anything but its input does. */
  ofPart(lane: LaneGauge, part: StageGauge): Wait | undefined {
    return part.trouble.at(this.#now) ?? this.#limitOf(part) ?? this.#delayOf(lane, part);
  }

  /** Later lanes come first, since what waits there holds back those before. */
  #first(find: (lane: LaneGauge) => Wait | undefined): Wait | undefined {
    return firstOf(this.#lanes.toReversed(), find);
  }

  /** A lane that is never short of input is slower than those before it. Of several branches, the fullest queue decides. */
  #slowest(): Wait | undefined {
    const saturated = new Map<LaneGauge, StageGauge>();
    const outrun = new Set<string>();
    for (const lane of this.#lanes.toReversed()) {
      const part = outrun.has(lane.plan.name) ? undefined : this.#saturatedIn(lane);
      if (part) saturated.set(lane, part);
      if (part || outrun.has(lane.plan.name)) for (const name of lane.plan.after) outrun.add(name);
    }
    const [slowest] = [...saturated].toSorted(([a], [b]) => fillOf(b) - fillOf(a));
    return slowest && this.#blame(...slowest);
  }

  /** Reads overlap the later parts' work, so a part must also be busier than the input is slow. */
  #saturatedIn(lane: LaneGauge): StageGauge | undefined {
    const now = this.#now;
    if (lane.hasEnded) return undefined;
    const worst = lane.parts.reduce((a, b) => (b.holdsBack.at(now) >= a.holdsBack.at(now) ? b : a));
    const share = worst.holdsBack.at(now);
    const isSaturated = share >= LEAST_SHARE && Math.max(share, worst.busy.at(now)) > lane.input.holdsBack.at(now);
    return isSaturated ? worst : undefined;
  }

  #stalled(lane: LaneGauge): Wait | undefined {
    const part = lane.oldestChunk;
    return part && part.stalledFor(this.#now) >= STALL ? this.#blame(lane, part) : undefined;
  }

  #blame(lane: LaneGauge, part: StageGauge): Wait {
    const own = this.ofPart(lane, part);
    if (own) return own;
    const { id: stage } = part;
    const { destination, stages } = lane.plan;
    const store: Wait = { kind: 'store', stage, text: `the store, at ${stage}` };
    if (part === lane.commit && destination)
      return lane.commitsWaitForStore(this.#now)
        ? store
        : { kind: 'sink', stage, text: `the sink, ${destination.identity}` };
    const isFeeding = part !== lane.commit && (lane.plan.input !== undefined || part !== lane.stages[0]);
    if (isFeeding && this.#queues.some(({ name, depth, capacity }) => name === stage && depth / capacity >= FULL))
      return { kind: 'consumers', stage, text: `the consumers of ${stage}, which is full` };
    const component = stages[lane.stages.indexOf(part)]?.component;
    if (!component || component.kind === 'queue') return store;
    const { kind, name: queue } = stages[0]!.component;
    return component.calls && kind === 'queue' && !lane.plan.input && queue !== undefined
      ? { kind: 'consumers', stage, text: `the consumers of ${queue}, at ${stage}` }
      : { kind: 'stage', stage, text: `the stage ${stage}` };
  }

  #limitOf(part: StageGauge): Wait | undefined {
    const limiter = part.limitedBy(this.#now);
    if (limiter === undefined) return this.#holds(part.id) > 0 ? part.parkedFor : undefined;
    return { kind: 'rate-limit', stage: part.id, text: `the rate limit of ${limiter}, at ${part.id}` };
  }

  #delayOf(lane: LaneGauge, part: StageGauge): Wait | undefined {
    const kind = lane.plan.stages[lane.stages.indexOf(part)]?.component.kind;
    if (!kind || !DELAYS.has(kind) || this.#holds(part.id) === 0) return undefined;
    return { kind: 'delay', stage: part.id, text: `messages that are not due yet, at ${part.id}` };
  }
}

function sourceOf({ plan: { input }, expectsInput, isSourceIdle }: LaneGauge): Wait | undefined {
  if (!input || !expectsInput) return undefined;
  const text = `the source, ${input.source.identity}${isSourceIdle ? ', which has nothing new' : ''}`;
  return { kind: 'source', stage: input.id, text };
}

/** How full the queue is at which a lane starts. */
function fillOf({ plan }: LaneGauge): number {
  const queue = plan.input ? undefined : plan.stages[0]!.component.gauge?.();
  return queue ? queue.depth / queue.capacity : 0;
}

function firstOf<T>(items: readonly T[], find: (item: T) => Wait | undefined): Wait | undefined {
  for (const item of items) {
    const found = find(item);
    if (found) return found;
  }
  return undefined;
}
