import type { Clock } from '../core/clock.ts';
import { noCounts, type StageCounts } from '../core/counts.ts';
import { describeFlow, type FlowGraph } from '../core/describe-flow.ts';
import type { FlowName, FlowView, LimiterView, QueueView, Wait } from '../core/flow-view.ts';
import type { FlowPlan, LanePlan } from '../core/plan.ts';
import { redact } from '../core/secrets.ts';
import type { State } from '../core/store.ts';
import { Bottleneck } from './bottleneck.ts';
import type { FlowCounts } from './flow-metrics.ts';
import { LaneGauge } from './lane-gauge.ts';
import type { WatchedFlow } from './live.ts';
import { SharedQueues } from './shared-queues.ts';
import type { StageGauge } from './stage-gauge.ts';
import { Trouble } from './trouble.ts';

export interface FlowGaugeSettings {
  name: FlowName;
  plan: FlowPlan;
  /** Those that run here, and how to learn what the others have committed. */
  lanes: readonly LanePlan[];
  catchUp?: (() => Promise<void>) | undefined;
  state: State;
  clock: Clock;
  /** What has committed in this execution, and in its whole instance. */
  committed: () => Pick<FlowView, 'read' | 'written' | 'deadLetters'> & { stages: StageCounts };
  totals: () => StageCounts;
}

/** The gauges of a running flow, and the view that they give. */
export class FlowGauge implements WatchedFlow {
  readonly name: FlowName;
  /** An outage before the lanes have started. */
  readonly trouble = new Trouble();
  readonly #settings: FlowGaugeSettings;
  readonly #lanes = new Map<string, LaneGauge>();
  readonly #sharedQueues: SharedQueues;
  #graph: FlowGraph | undefined;

  constructor(settings: FlowGaugeSettings) {
    this.name = settings.name;
    this.#settings = settings;
    this.#sharedQueues = new SharedQueues(settings.plan, settings.state);
    for (const lane of settings.lanes) {
      const feeders = lane.after.flatMap((name) => this.#lanes.get(name) ?? []);
      this.#lanes.set(lane.name, new LaneGauge(lane, feeders));
    }
  }

  laneOf({ name }: LanePlan): LaneGauge {
    return this.#lanes.get(name)!;
  }

  sinkOf(id: string): StageGauge | undefined {
    return [...this.#lanes.values()].find(({ plan }) => plan.destination?.id === id)?.commit;
  }

  measure(): Promise<void> | undefined {
    const { catchUp } = this.#settings;
    const queues = this.#sharedQueues.measure();
    return catchUp ? catchUp().then(() => queues) : queues;
  }

  counts(): FlowCounts {
    const { stages, ...sums } = this.#settings.committed();
    const counted = Object.entries(stages).map(([id, counts]) => ({ id, counts }));
    return { stages: counted, limiters: limitersOf(this.#lanes.values()), ...sums };
  }

  view(): FlowView {
    const { plan, committed } = this.#settings;
    const { stages: counts, read, written, deadLetters } = committed();
    const totals = this.#settings.totals();
    const { nodes, edges } = (this.#graph ??= describeFlow(plan));
    const now = performance.now();
    const lanes = [...this.#lanes.values()];
    for (const lane of lanes) lane.update(now);
    const holds = (stage: string): number => Math.max(0, totals[stage]?.held ?? 0);
    const queues = this.#queues(holds);
    const bottleneck = new Bottleneck(lanes, holds, queues, now);
    const wait = this.trouble.at(now) ?? bottleneck.ofFlow();
    const parts = lanes.flatMap((lane) =>
      [...(lane.plan.input ? [lane.input] : []), ...lane.parts].map((part) => ({ lane, part })),
    );
    const stages = nodes.map((node) => {
      const own = parts.filter(({ part }) => part.id === node.id);
      const waitingFor = own.map(({ lane, part }) => bottleneck.ofPart(lane, part)).find(Boolean)?.kind;
      const busy = Math.round(100 * Math.max(0, ...own.map(({ part }) => part.busy.at(now)))) / 100;
      const stage = { ...node, counts: counts[node.id] ?? noCounts(), holds: holds(node.id), busy };
      return waitingFor ? { ...stage, waitingFor } : stage;
    });
    return {
      ...this.name,
      at: Date.now(),
      read,
      written,
      deadLetters,
      stages,
      edges,
      ...(wait && { waitingFor: shown(wait) }),
      queues: [...queues, ...this.#sharedQueues.views()],
      limiters: limitersOf(lanes),
    };
  }

  #queues(holds: (stage: string) => number): QueueView[] {
    const { plan, clock, catchUp } = this.#settings;
    return plan.lanes.flatMap(({ stages }) =>
      stages.flatMap(({ id, component }) => {
        if (!component.gauge) return [];
        const { oldestAt = Infinity, ...queue } = component.gauge();
        // Both ends of the queue may be in other processes.
        if (catchUp) queue.depth = holds(id);
        return { name: id, ...queue, oldestAge: Math.max(0, Math.round(clock.now() - oldestAt)) };
      }),
    );
  }
}

const LONGEST_TEXT = 1000;

function shown(wait: Wait): Wait {
  return { ...wait, text: redact(wait.text).slice(0, LONGEST_TEXT) };
}

const UNUSED = { waiting: 0, permits: 0, waits: 0, waitedMs: 0, refusals: 0 };

function limitersOf(lanes: Iterable<LaneGauge>): LimiterView[] {
  const views = new Map<string, LimiterView>();
  for (const { id, usages } of [...lanes].flatMap(({ input, parts }) => [input, ...parts])) {
    for (const [given, usage] of usages) {
      const name = redact(given);
      const view = views.get(name) ?? { name, stages: [], quotas: [], ...usage.limiter?.gauge(), ...UNUSED };
      views.set(name, view);
      if (!view.stages.includes(id)) view.stages.push(id);
      for (const field of Object.keys(UNUSED) as (keyof typeof UNUSED)[]) view[field] += Math.round(usage[field]);
    }
  }
  return [...views.values()];
}
