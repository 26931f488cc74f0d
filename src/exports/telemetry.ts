export type { FlowView, LimiterView, QueueView, QuotaView, StageView, Wait, WaitKind } from '../core/flow-view.ts';
export { liveFlows } from '../telemetry/live.ts';
export { traceCall, type TracedSpan } from '../telemetry/tracing.ts';
export {
  type Counter,
  type Gauge,
  type Histogram,
  type HistogramOptions,
  metric,
  type MetricOptions,
} from '../telemetry/user-metrics.ts';
