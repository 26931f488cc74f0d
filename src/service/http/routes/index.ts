import { z } from 'zod';
import { describeApi } from '../openapi.ts';
import { type Route, route } from '../route.ts';
import { deadLetterRoutes } from './dead-letters.ts';
import { dryRunRoutes } from './dry-run.ts';
import { executionRoutes } from './executions.ts';
import { jobRoutes } from './jobs.ts';
import { resultRoutes } from './results.ts';
import { serviceRoutes, VERSION } from './service.ts';

let document: Record<string, unknown> | undefined;

/** By their operations' ids. Where two match a path, the first answers. */
export const ROUTES: Record<string, Route> = {
  ...serviceRoutes,
  ...jobRoutes,
  ...dryRunRoutes,
  ...executionRoutes,
  ...resultRoutes,
  ...deadLetterRoutes,
  getOpenApi: route(
    { method: 'get', at: '/api/openapi.json', summary: 'This document', reply: z.record(z.string(), z.unknown()) },
    () => (document ??= describeApi(ROUTES, VERSION)),
  ),
};
