import { systemClock } from '../../core/clock.ts';
import type { FlowName, FlowView } from '../../core/flow-view.ts';
import { liveFlows } from '../../telemetry/live.ts';
import { Repeater } from '../repeater.ts';
import type { FlowSample } from './api-types.ts';

const KEPT_FOR = 5 * 60_000;

/** Between samples it rests this many times as long as sampling took, within limits. A chart has a gap at 15 s. */
const PAUSE = { rests: 1000, least: 2000, most: 10_000 };

/** The last minutes of this process's running flows, so that a chart is full when its page opens. */
export class FlowHistory {
  #samples = new Map<string, FlowSample[]>();
  readonly #repeater = new Repeater(systemClock, () => this.#sample());

  start(): void {
    this.#repeater.wake();
  }

  stop(): Promise<void> {
    return this.#repeater.stop();
  }

  /** Oldest first. */
  since(flow: FlowName, time: number): FlowSample[] {
    return this.#samples.get(keyOf(flow))?.filter(({ at }) => at > time) ?? [];
  }

  /** A flow that has ended is forgotten. */
  add(flows: readonly FlowView[]): void {
    this.#samples = new Map(
      flows.map((flow) => [keyOf(flow), [...this.since(flow, flow.at - KEPT_FOR), sampleOf(flow)]]),
    );
  }

  async #sample(): Promise<number> {
    const startedAt = performance.now();
    this.add(await liveFlows().catch(() => []));
    return Math.min(PAUSE.most, Math.max(PAUSE.least, (performance.now() - startedAt) * PAUSE.rests));
  }
}

function keyOf({ execution, step, partition, shard }: FlowName): string {
  return JSON.stringify([execution, step, partition, shard]);
}

function sampleOf({ at, stages, queues, limiters }: FlowView): FlowSample {
  return {
    at,
    stages: stages.map(({ id, counts }) => ({ id, counts: { out: counts.out } })),
    queues: queues.map(({ name, depth, consumers }) => ({ name, depth, consumers })),
    limiters: limiters.map(({ name, quotas }) => ({ name, quotas })),
  };
}
