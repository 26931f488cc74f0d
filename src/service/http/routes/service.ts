import { z } from 'zod';
import manifest from '../../../../package.json' with { type: 'json' };
import { redact } from '../../../core/secrets.ts';
import { findExecutions } from '../../../jobs/history/executions.ts';
import { pruneHistory } from '../../../jobs/history/prune.ts';
import { getRetention, setRetention } from '../../../jobs/history/retention.ts';
import { liveFlows } from '../../../telemetry/live.ts';
import { METRICS_CONTENT_TYPE, metricsText } from '../../metrics/metrics.ts';
import { listWorkers } from '../../workers.ts';
import { Problem } from '../problem.ts';
import { rawRoute, route } from '../route.ts';
import { text } from '../schemas/common.ts';
import { overview, pruned, session } from '../schemas/jobs.ts';
import { workerList } from '../schemas/workers.ts';
import { endOf } from '../stream.ts';
import { withHistory } from './jobs.ts';

export const VERSION: string = manifest.version;

const healthy = z.object({ ok: z.literal(true) });

const retention = z.strictObject({
  keep: z.union([text, z.number()]).describe('A duration such as `90d`, or `forever`.'),
});

/** Anyone may ask, so the reason is left to the overview. */
function probe(isWell: boolean, what: string): z.infer<typeof healthy> {
  if (isWell) return { ok: true };
  throw new Problem('unavailable', `the service is not ${what}`);
}

export const serviceRoutes = {
  getLiveness: route(
    { method: 'get', at: '/livez', summary: 'Fails if the process should be restarted', isOpen: true, reply: healthy },
    ({ service }) => probe(service.health().live, 'live'),
  ),

  getReadiness: route(
    {
      method: 'get',
      at: '/readyz',
      summary: 'Fails while the service starts or drains, or its store is out of reach',
      isOpen: true,
      reply: healthy,
    },
    ({ service }) => probe(service.health().ready, 'ready'),
  ),

  getMetrics: rawRoute(
    { method: 'get', at: '/metrics', summary: "Metrics, in Prometheus's format", mediaType: 'text/plain' },
    async ({ service, context }) =>
      context.body(await metricsText(service), 200, { 'Content-Type': METRICS_CONTENT_TYPE }),
  ),

  getSession: route(
    { method: 'get', at: '/api/session', summary: 'Whether the caller may use the API', isOpen: true, reply: session },
    ({ guard, context }) => {
      const objection = guard.objection(context.env.incoming);
      if (objection && !guard.needsToken) throw objection;
      return { tokenRequired: guard.needsToken, signedIn: !objection };
    },
  ),

  getOverview: route(
    { method: 'get', at: '/api/overview', summary: 'The service, its jobs and what is running', reply: overview },
    async ({ service }) => {
      const { store, startedAt, brokenModules } = service;
      const { ready, reason } = service.health();
      const [jobs, running, flows] = await Promise.all([
        withHistory(store, service.jobs()),
        findExecutions(store, { status: ['running', 'stopping'], limit: 200 }),
        liveFlows(),
      ]);
      return {
        service: {
          version: VERSION,
          startedAt,
          now: new Date(),
          store: store.location,
          ready,
          reason: reason && redact(reason),
        },
        brokenModules: [...brokenModules],
        jobs,
        running: running.executions,
        flows: flows.map(({ stages: _stages, edges: _edges, queues: _queues, limiters: _limiters, ...flow }) => flow),
      };
    },
  ),

  listWorkers: route(
    { method: 'get', at: '/api/workers', summary: 'The workers on the store, and what each has', reply: workerList },
    async ({ service }) => ({ items: await listWorkers(service.store) }),
  ),

  prune: route(
    {
      method: 'post',
      at: '/api/prune',
      summary: 'Removes old history',
      body: z.strictObject({
        olderThan: text.optional().describe('A duration such as `30d`. Default: the time that history is kept.'),
        dryRun: z.boolean().optional().describe('Only counts.'),
      }),
      reply: pruned,
    },
    (call) => pruneHistory(call.service.store, { ...call.body, signal: endOf(call) }),
  ),

  getRetention: route(
    { method: 'get', at: '/api/retention', summary: 'How long history is kept', reply: retention },
    async ({ service }) => ({ keep: await getRetention(service.store) }),
  ),

  setRetention: route(
    {
      method: 'put',
      at: '/api/retention',
      summary: 'Sets how long history is kept',
      body: retention,
      reply: retention,
    },
    ({ service, body }) => setRetention(service.store, body.keep).then(() => body),
  ),
};
