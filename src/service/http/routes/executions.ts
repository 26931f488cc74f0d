import { z } from 'zod';
import { abandonExecution } from '../../../jobs/history/abandon.ts';
import {
  findExecutions,
  getExecution,
  latestExecutions,
  MAX_PAGE,
  requireRecord,
} from '../../../jobs/history/executions.ts';
import { followLogs, LOG_LEVELS, readLogs } from '../../../jobs/history/read-logs.ts';
import { stopExecution } from '../../../jobs/history/stop.ts';
import { liveFlows } from '../../../telemetry/live.ts';
import { pageByName } from '../page-by-name.ts';
import { found } from '../problem.ts';
import { rawRoute, route } from '../route.ts';
import { cursor, day, limit, name, params, position, text, wait } from '../schemas/common.ts';
import * as schemas from '../schemas/executions.ts';
import { event, EVENTS, lastEventId, streamEvents } from '../stream.ts';
import { launched } from './jobs.ts';

const path = z.object({ id: name });

const pair = text.regex(/^[^=]+=/, 'must be NAME=VALUE');

const logFilter = z.strictObject({
  step: text.optional(),
  partition: text.optional(),
  level: z.enum(LOG_LEVELS).optional().describe('The least level.'),
  after: position.describe('Only lines with a higher number.'),
  tail: limit(1, 1000).unwrap().optional().describe('Only the last so many.'),
});

export const executionRoutes = {
  listExecutions: route(
    {
      method: 'get',
      at: '/api/executions',
      summary: 'Executions, newest first',
      query: z.strictObject({
        job: name.optional(),
        status: text
          .transform((list) => list.split(','))
          .pipe(z.array(schemas.status))
          .optional()
          .describe(`One or more of ${schemas.status.options.join(', ')}, with commas between them.`),
        instance: name.optional(),
        param: z
          .union([pair, z.array(pair)])
          .transform((given) => Object.fromEntries([given].flat().map((each) => each.split(/=(.*)/s, 2))))
          .optional()
          .describe('NAME=VALUE. It may be repeated.'),
        since: day,
        until: day,
        limit: limit(50, MAX_PAGE),
        after: cursor,
      }),
      reply: schemas.executionPage,
    },
    async ({ service, query: { param, ...filter } }) => {
      const { executions, next } = await findExecutions(service.store, { ...filter, params: param });
      return { items: executions, next };
    },
  ),

  listLatestExecutions: route(
    {
      method: 'get',
      at: '/api/executions/latest',
      summary: 'The latest execution of each job in the store, served or not',
      query: z.strictObject({ limit: limit(MAX_PAGE, MAX_PAGE), after: cursor }),
      reply: schemas.executionPage,
    },
    async ({ service, query }) => pageByName(await latestExecutions(service.store), ({ job }) => job, query),
  ),

  getExecution: route(
    {
      method: 'get',
      at: '/api/executions/:id',
      summary: 'An execution, with its steps and partitions',
      path,
      reply: schemas.executionDetail,
    },
    async ({ service, path: { id } }) => found(await getExecution(service.store, id), `execution '${id}'`),
  ),

  getLiveView: route(
    {
      method: 'get',
      at: '/api/executions/:id/live',
      summary: "An execution's running flows: their stages, queues and limiters, and what they wait for",
      path,
      query: z.strictObject({ since: position.describe('Milliseconds since 1970.') }),
      reply: schemas.liveView,
    },
    async ({ history, path: { id }, query: { since } }) => ({
      flows: (await liveFlows(id)).map((flow) => ({
        ...flow,
        ...(since !== undefined && { past: history.since(flow, since) }),
      })),
    }),
  ),

  getLogs: route(
    {
      method: 'get',
      at: '/api/executions/:id/logs',
      summary: "An execution's stored log, oldest first",
      path,
      query: logFilter.extend({ limit: limit(1000, 1000) }),
      reply: schemas.logPage,
    },
    ({ service, path: { id }, query }) => readLogs(service.store, id, query),
  ),

  followLogs: rawRoute(
    {
      method: 'get',
      at: '/api/executions/:id/logs/stream',
      summary: 'The same as events, and then each new line. An event named `end` is the last',
      path,
      query: logFilter,
      mediaType: EVENTS,
      reply: schemas.logLine,
    },
    async (call) => {
      const { store } = call.service;
      const { id } = await requireRecord(store, call.path.id);
      const after = lastEventId(call);
      const query = { ...call.query, ...(after !== undefined && { after, tail: undefined }) };
      return streamEvents(call, async function* (signal) {
        for await (const line of followLogs(store, id, { ...query, signal })) yield event(line.number, line);
        if (!signal.aborted) yield 'event: end\ndata:\n\n';
      });
    },
  ),

  stopExecution: route(
    {
      method: 'post',
      at: '/api/executions/:id/stop',
      summary: 'Asks an execution, in any process, to commit what is in flight and end',
      path,
      body: z.strictObject({
        wait: wait.default(0).describe('How many milliseconds to wait for its end.'),
      }),
      reply: schemas.execution,
    },
    ({ service, path: { id }, body }) => stopExecution(service.store, id, body),
  ),

  resumeExecution: route(
    {
      method: 'post',
      at: '/api/executions/:id/resume',
      summary: 'Launches the instance of a stopped, failed or interrupted execution again',
      path,
      body: z.strictObject({ params: params.optional().describe('Those that the execution lists as `withheld`.') }),
      reply: schemas.launch,
    },
    async ({ service, path: { id }, body }) => launched(await service.resumeExecution(id, body)),
  ),

  abandonExecution: route(
    {
      method: 'post',
      at: '/api/executions/:id/abandon',
      summary: 'Closes an unfinished instance, so that nothing resumes it',
      path,
      reply: schemas.execution,
    },
    ({ service: { store, log }, path: { id } }) => abandonExecution(store, id, { log }),
  ),
};
