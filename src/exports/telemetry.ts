import type { Service } from '../service/service.ts';

export type { FlowView, LimiterView, QueueView, QuotaView, StageView, Wait, WaitKind } from '../core/flow-view.ts';
export { type Pusher, pusherTo } from '../service/metrics/push.ts';
export { liveFlows } from '../telemetry/live.ts';
export { type CallDescription, traceCall, type TracedSpan } from '../telemetry/tracing.ts';
export {
  type Counter,
  type Gauge,
  type Histogram,
  type HistogramOptions,
  metric,
  type MetricOptions,
} from '../telemetry/user-metrics.ts';

/** The metrics of this process, in Prometheus's text format. A service adds what it and its store know of its jobs. */
export async function metricsText(service?: Service): Promise<string> {
  return (await import('../service/metrics/metrics.ts')).metricsText(service);
}
