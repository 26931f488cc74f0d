import type { FlowView } from '../core/flow-view.ts';
import { divertFlows, type WatchedFlow, watchFlow } from './live.ts';
import { noteCalls, offerTrace } from './thread-spans.ts';
import type { EndedCall } from './tracing.ts';
import { addSamples, type Samples, takeSamples } from './user-metrics.ts';

/** What a thread that runs flows tells its parent. It is plain data. */
export interface TelemetryReport {
  flows: { id: number; view: FlowView; hasEnded: boolean }[];
  samples: Samples | undefined;
  calls: EndedCall[];
}

const REPORT_EVERY = 500;

/** In a thread: reports on its flows, their calls and users' metrics. The returned function makes a last report, and ends that. */
export function relayTelemetry(send: (report: TelemetryReport) => void): () => void {
  const running = new Map<WatchedFlow, number>();
  const calls: EndedCall[] = [];
  let started = 0;
  function report(ended?: WatchedFlow): void {
    const flows = [...running].map(([flow, id]) => ({ id, view: flow.view(), hasEnded: flow === ended }));
    const samples = takeSamples();
    if (flows.length + calls.length > 0 || samples) send({ flows, samples, calls: calls.splice(0) });
  }
  const restore = divertFlows((flow) => {
    running.set(flow, started++);
    report();
    return () => {
      report(flow);
      running.delete(flow);
    };
  });
  const stopNoting = noteCalls(
    () => [...running.keys()].at(-1)?.name,
    (call) => calls.push(call),
  );
  const timer = setInterval(() => {
    for (const flow of running.keys()) void flow.measure?.();
    report();
  }, REPORT_EVERY).unref();
  return () => {
    clearInterval(timer);
    restore();
    stopNoting();
    report();
  };
}

/** In the parent: shows one thread's flows among its own. Make it right before the thread, which then knows of the trace. */
export class ThreadTelemetry {
  readonly #flows = new Map<number, { view: FlowView; unwatch: () => void }>();

  readonly #addSpan = offerTrace();

  hear({ flows, samples, calls }: TelemetryReport): void {
    for (const call of calls) this.#addSpan(call);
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
