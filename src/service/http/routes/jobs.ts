import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { isSecretName } from '../../../core/secrets.ts';
import type { Store } from '../../../core/store.ts';
import { countDeadLetters } from '../../../jobs/dead-letters/list.ts';
import { latestExecutions } from '../../../jobs/history/executions.ts';
import type { Job } from '../../../jobs/job.ts';
import type { GivenParams } from '../../../jobs/params.ts';
import { resetJob } from '../../../jobs/repair/reset.ts';
import { rewindJob } from '../../../jobs/repair/rewind.ts';
import { checkJob } from '../../../jobs/trial/check.ts';
import { toMermaid } from '../../../jobs/trial/mermaid.ts';
import type { Launch, ServedJob, Service } from '../../service.ts';
import { inboundsOf } from '../find-inbounds.ts';
import { masked } from '../masking.ts';
import { found, Problem } from '../problem.ts';
import { route } from '../route.ts';
import { name, params, text } from '../schemas/common.ts';
import { launch } from '../schemas/executions.ts';
import {
  backfill,
  cancelled,
  checkedJob,
  job as jobReply,
  jobDetail,
  type PlanNode,
  reset,
  rewind,
} from '../schemas/jobs.ts';

const MOST_INSTANCES = 20;

export const jobPath = z.object({ job: name });

const confirm = z.boolean().default(false).describe('Without it, the reply only says what would be done.');

/** The only way from a request to code that runs. */
export function servedJob({ definitions }: Service, job: string): Job {
  return found(definitions.get(job), `job named '${job}' in this service`);
}

export async function withHistory(store: Store, jobs: ServedJob[]): Promise<z.output<typeof jobReply>[]> {
  const names = jobs.map((job) => job.name);
  const latest = new Map((await latestExecutions(store, names)).map((execution) => [execution.job, execution]));
  return Promise.all(
    jobs.map(async (job) => ({
      ...job,
      lastExecution: latest.get(job.name),
      deadLetters: await countDeadLetters(store, { job: job.name }),
    })),
  );
}

async function stateOf(service: Service, job: string): Promise<z.output<typeof jobReply>> {
  const served = service.jobs().filter((each) => each.name === job);
  return found((await withHistory(service.store, served))[0], `job named '${job}' in this service`);
}

/** A launch that made no execution is an error, unless the work was done before. */
export function launched(result: Launch): z.output<typeof launch> {
  if (result.status === 'started') return { status: 'started', execution: result.execution };
  if (result.status === 'queued' || !result.summary.error) return result;
  const { status, error } = result.summary;
  throw new Problem(status === 'refused' || status === 'running-elsewhere' ? status : 'failed', error.message);
}

async function check(job: Job, given: GivenParams = {}): Promise<z.output<typeof checkedJob>> {
  const checked = await checkJob(job, { params: given });
  return { ...checked, mermaid: toMermaid(checked) };
}

function resultsIn(nodes: PlanNode[]): string[] {
  return nodes.flatMap(({ place = '', inner }) =>
    inner ? resultsIn(inner.nodes) : (/^the results '(.+)'$/.exec(place)?.[1] ?? []),
  );
}

function paramsSchemaOf({ params: schema }: Job): Record<string, unknown> | undefined {
  if (!schema) return { type: 'object', properties: {} };
  let described: Record<string, unknown> | undefined;
  try {
    const { jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>;
    described = jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } });
  } catch {
    // The standard lets a library throw for a schema that it can't convert.
    return undefined;
  }
  for (const [parameter, property] of Object.entries((described?.properties ?? {}) as object))
    if (isSecretName(parameter)) Object.assign(property as object, { default: undefined, writeOnly: true });
  return described && masked(described);
}

export const jobRoutes = {
  getJob: route(
    { method: 'get', at: '/api/jobs/:job', summary: 'A job, with its parameters', path: jobPath, reply: jobDetail },
    async ({ service, path }) => {
      const job = servedJob(service, path.job);
      const { nodes } = await checkJob(job).catch(() => ({ nodes: [] }));
      return {
        ...(await stateOf(service, job.name)),
        params: paramsSchemaOf(job),
        results: [...new Set(resultsIn(nodes))],
        webhooks: (await inboundsOf(job)).map((inbound) => inbound.name),
      };
    },
  ),

  getGraph: route(
    { method: 'get', at: '/api/jobs/:job/graph', summary: "A job's graph", path: jobPath, reply: checkedJob },
    ({ service, path }) => check(servedJob(service, path.job)),
  ),

  checkJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/check',
      summary: 'Validates parameters, and gives the graph that they make',
      path: jobPath,
      body: z.strictObject({ params: params.optional() }),
      reply: checkedJob,
    },
    ({ service, path, body }) => check(servedJob(service, path.job), body.params),
  ),

  launchJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/launch',
      summary: 'Runs a job, or resumes it where it stopped',
      path: jobPath,
      body: z.strictObject({
        params: params.optional(),
        newInstance: z.boolean().optional(),
        drain: z.boolean().optional(),
      }),
      reply: launch,
    },
    async ({ service, path, body }) => launched(await service.launch(servedJob(service, path.job).name, body)),
  ),

  pauseJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/pause',
      summary: "Stops a job's executions, and starts none until it is resumed",
      path: jobPath,
      reply: jobReply,
    },
    ({ service, path: { job } }) => service.pause(servedJob(service, job).name).then(() => stateOf(service, job)),
  ),

  resumeJob: route(
    { method: 'post', at: '/api/jobs/:job/resume', summary: "Ends a job's pause", path: jobPath, reply: jobReply },
    ({ service, path: { job } }) => service.resume(servedJob(service, job).name).then(() => stateOf(service, job)),
  ),

  backfillJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/backfill',
      summary: "Queues a run for each of a schedule's times from one day or time to another",
      path: jobPath,
      body: z.strictObject({ from: text, to: text }),
      reply: backfill,
    },
    async ({ service, path, body }) => ({ runs: await service.backfill(servedJob(service, path.job).name, body) }),
  ),

  cancelRuns: route(
    {
      method: 'post',
      at: '/api/jobs/:job/cancel',
      summary: "Drops a job's launches and backfills that aren't running",
      path: jobPath,
      reply: cancelled,
    },
    async ({ service, path }) => ({ cancelled: await service.cancel(servedJob(service, path.job).name) }),
  ),

  resetJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/reset',
      summary: "Forgets a job's state and markers",
      path: jobPath,
      body: z.strictObject({ params: params.optional(), confirm }),
      reply: reset,
    },
    async ({ service, path, body }) => {
      const options = { params: body.params, listed: MOST_INSTANCES, confirm: () => body.confirm, log: service.log };
      return masked(await resetJob(service.store, servedJob(service, path.job), options));
    },
  ),

  rewindJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/rewind',
      summary: "Moves a source's cursor",
      path: jobPath,
      body: z.strictObject({
        to: z.union([text, z.number()]).transform(String),
        source: text.optional(),
        params: params.optional(),
        confirm,
      }),
      reply: rewind,
    },
    ({ service, path, body }) =>
      rewindJob(service.store, servedJob(service, path.job), {
        ...body,
        confirm: () => body.confirm,
        log: service.log,
      }),
  ),
};
