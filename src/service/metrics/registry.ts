import { type Metric, Registry } from 'prom-client';
import type { Family } from '../../telemetry/family.ts';

interface Sample {
  labels: Record<string, string>;
  value: number;
  metricName?: string;
}

/** A private registry with these metrics as they are now. Those that have no series yet are left out. */
export function registryOf(families: readonly Family[]): Registry {
  const registry = new Registry();
  for (const family of families) {
    const { name, help, type } = family.definition;
    const values = samplesOf(family);
    // A registry asks no more of a metric than this, and prom-client's own classes can't take what threads have gathered.
    if (values.length > 0)
      registry.registerMetric({ name, get: () => ({ name, help, type, values }) } as unknown as Metric);
  }
  return registry;
}

function samplesOf({ definition: { name, labels: names, buckets }, series }: Family): Sample[] {
  return series.flatMap(({ labels: values, value, counts }) => {
    // To Prometheus an empty label is none.
    const labels = Object.fromEntries(names.flatMap((label, at) => (values[at] ? [[label, values[at]]] : [])));
    if (!buckets) return { labels, value };
    let count = 0;
    return [
      ...counts.map((some, at) => ({
        metricName: `${name}_bucket`,
        labels: { ...labels, le: String(buckets[at] ?? '+Inf') },
        value: (count += some),
      })),
      { metricName: `${name}_sum`, labels, value },
      { metricName: `${name}_count`, labels, value: count },
    ];
  });
}
