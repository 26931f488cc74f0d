import type { FlowView } from '../core/flow-view.ts';

export interface WatchedFlow {
  view(): FlowView;
  /** Brings up to date what must be read from the store. It never rejects. */
  measure?(): Promise<void>;
}

const running = new Set<WatchedFlow>();

/** Makes a flow part of the live view, until the returned function is called. */
export function watchFlow(flow: WatchedFlow): () => void {
  running.add(flow);
  return () => void running.delete(flow);
}

/** The flows that run in this process now, also on its threads: all of them, or those of one execution. */
export async function liveFlows(execution?: string): Promise<FlowView[]> {
  await Promise.all([...running].map(async (flow) => flow.measure?.()));
  return [...running]
    .map((flow) => flow.view())
    .filter((view) => execution === undefined || view.execution === execution);
}
