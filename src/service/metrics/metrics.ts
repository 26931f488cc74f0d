import { Registry } from 'prom-client';

export const METRICS_CONTENT_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;

/** The metrics of this process, in Prometheus's text format. */
export function metricsText(_service?: object): Promise<string> {
  return new Registry().metrics();
}
