import type { FlowView } from '../core/flow-view.ts';
import { divertFlows, type WatchedFlow, watchFlow } from './live.ts';
import { addSamples, type Samples, takeSamples } from './user-metrics.ts';

/** What a thread that runs flows tells its parent. It is plain data. */
export interface TelemetryReport {
  flows: { id: number; view: FlowView; hasEnded: boolean }[];
  samples: Samples | undefined;
}

const REPORT_EVERY = 500;

/** In a thread: reports on its flows and its users' metrics. The returned function makes a last report, and ends that. */
export function relayTelemetry(send: (report: TelemetryReport) => void): () => void {
  const running = new Map<WatchedFlow, number>();
  let started = 0;
  function report(ended?: WatchedFlow): void {
    const flows = [...running].map(([flow, id]) => ({ id, view: flow.view(), hasEnded: flow === ended }));
    const samples = takeSamples();
    if (flows.length > 0 || samples) send({ flows, samples });
  }
  const restore = divertFlows((flow) => {
    running.set(flow, started++);
    report();
    return () => {
      report(flow);
      running.delete(flow);
    };
  });
  const timer = setInterval(() => {
    for (const flow of running.keys()) void flow.measure?.();
    report();
  }, REPORT_EVERY).unref();
  return () => {
    clearInterval(timer);
    restore();
    report();
  };
}

/** In the parent: shows one thread's flows among its own. */
export class ThreadTelemetry {
  readonly #flows = new Map<number, { view: FlowView; unwatch: () => void }>();

  hear({ flows, samples }: TelemetryReport): void {
    addSamples(samples);
    for (const { id, view, hasEnded } of flows) {
      const flow = this.#flows.get(id) ?? this.#watch(id, view);
      flow.view = view;
      if (!hasEnded) continue;
      flow.unwatch();
      this.#flows.delete(id);
    }
  }

  /** The thread has ended, perhaps in the middle of a flow. */
  close(): void {
    for (const { unwatch } of this.#flows.values()) unwatch();
    this.#flows.clear();
  }

  #watch(id: number, view: FlowView): { view: FlowView; unwatch: () => void } {
    const latest = (): FlowView => flow.view;
    const flow = { view, unwatch: watchFlow({ name: view, view: latest, counts: latest }) };
    this.#flows.set(id, flow);
    return flow;
  }
}
