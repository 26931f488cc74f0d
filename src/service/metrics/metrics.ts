import { Registry } from 'prom-client';
import { kept, type Momentary, momentary } from '../../telemetry/built-in.ts';
import { gaugeFlow } from '../../telemetry/flow-metrics.ts';
import { liveFlows } from '../../telemetry/live.ts';
import { expectJob } from '../../telemetry/observe.ts';
import { userFamilies } from '../../telemetry/user-metrics.ts';
import type { Service } from '../service.ts';
import { registryOf } from './registry.ts';
import { StoredFacts } from './stored-facts.ts';

export const METRICS_CONTENT_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;

const facts = new WeakMap<Service, StoredFacts>();

/** The metrics of this process, in Prometheus's text format. A service adds what it and its store know of its jobs. */
export async function metricsText(service?: Service): Promise<string> {
  const now = momentary();
  if (service) await gaugeService(now, service);
  for (const view of await liveFlows()) gaugeFlow(now, view);
  const { user, system } = process.cpuUsage();
  now.cpu.set([], (user + system) / 1e6);
  now.memory.set([], process.memoryUsage.rss());
  return registryOf([...Object.values(kept), ...Object.values(now), ...userFamilies()]).metrics();
}

async function gaugeService(now: Momentary, service: Service): Promise<void> {
  if (!facts.has(service)) facts.set(service, new StoredFacts(service.store, [...service.definitions.keys()]));
  const stored = facts.get(service)!;
  await stored.refresh();
  now.storeUp.set([], Number(stored.isStoreUp));
  now.broken.set([], service.brokenModules.length);
  for (const [job, count] of stored.deadLetters) now.unresolved.set([job], count);
  for (const { name, state } of service.jobs()) {
    expectJob(name);
    now.state.set([name, state], 1);
  }
}
