import { abortable } from '../core/clock.ts';
import type { FlowName, FlowView } from '../core/flow-view.ts';
import { countProgress, type FlowCounts } from './flow-metrics.ts';

export interface WatchedFlow {
  readonly name: FlowName;
  view(): FlowView;
  /** Cheaper than a view, which a small job would notice. */
  counts(): FlowCounts;
  /** Brings up to date what must be read from the store. It never rejects. */
  measure?(): Promise<void> | undefined;
}

/** Nobody who looks waits longer for a store. */
const MEASURE_WITHIN = 500;

/** With what the metrics have of each. */
const running = new Map<WatchedFlow, FlowCounts | undefined>();

let diverted: typeof watchFlow | undefined;

/** Has another watch this thread's flows, until the returned function is called. */
export function divertFlows(watch: typeof watchFlow): () => void {
  diverted = watch;
  return () => (diverted = undefined);
}

/** Makes a flow part of the live view and the metrics, until the returned function is called. */
export function watchFlow(flow: WatchedFlow): () => void {
  if (diverted) return diverted(flow);
  running.set(flow, undefined);
  return () => {
    if (!running.has(flow)) return;
    countProgress(flow.name, flow.counts(), running.get(flow));
    running.delete(flow);
  };
}

/** The flows that run in this process now, also on its threads: all of them, or those of one execution. */
export async function liveFlows(execution?: string): Promise<FlowView[]> {
  const chosen = (): WatchedFlow[] =>
    [...running.keys()].filter(({ name }) => execution === undefined || name.execution === execution);
  const measures = chosen().flatMap((flow) => flow.measure?.() ?? []);
  if (measures.length > 0) await abortable(Promise.all(measures), AbortSignal.timeout(MEASURE_WITHIN)).catch(() => {});
  return chosen().map(look);
}

function look(flow: WatchedFlow): FlowView {
  const view = flow.view();
  countProgress(flow.name, view, running.get(flow));
  running.set(flow, view);
  return view;
}
