import type { HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { Hono } from 'hono';
import { messageOf } from '../../core/errors.ts';
import type { Service } from '../service.ts';
import { answer } from './answer.ts';
import { dashboardFiles } from './dashboard-files.ts';
import type { Guard } from './guard.ts';
import { answerProblem, Problem, problemOf } from './problem.ts';
import type { NodeContext, Surroundings } from './route.ts';
import { ROUTES } from './routes/index.ts';
import type { Webhooks } from './webhooks.ts';

export type App = Hono<{ Bindings: HttpBindings }>;

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors'].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
];

const HEADERS = new Map([
  ['Content-Security-Policy', POLICY.join('; ')],
  ['Cross-Origin-Opener-Policy', 'same-origin'],
  ['Cross-Origin-Resource-Policy', 'same-origin'],
  ['X-Frame-Options', 'DENY'],
  ['X-Content-Type-Options', 'nosniff'],
  // With `no-referrer`, a browser may leave the origin out of the dashboard's own requests.
  ['Referrer-Policy', 'same-origin'],
  ['Cache-Control', 'no-store'],
]);

/** All that the service answers. */
export async function apiApp(surroundings: Surroundings, webhooks: Webhooks): Promise<App> {
  const app = webhookApp(surroundings.service, webhooks, surroundings.guard);
  const methods = new Map<string, string[]>();
  for (const route of Object.values(ROUTES)) {
    app.on(route.method, route.at, (context) => answer(route, surroundings, secured(context)));
    methods.set(route.at, [...(methods.get(route.at) ?? []), route.method.toUpperCase()]);
  }
  for (const [at, allowed] of methods) app.all(at, () => Promise.reject(takesOnly(allowed.join(', '))));
  try {
    const serveFile = await dashboardFiles(surroundings.guard.needsToken);
    app.get('*', (context, next) => serveFile(secured(context), next));
  } catch (error) {
    surroundings.service.log.warn(`there is no dashboard, because its files can't be read: ${messageOf(error)}`);
  }
  return app;
}

/** With no guard, it has only the webhooks that check their callers. It has no middleware, which each delivery would pay for. */
export function webhookApp({ log }: Service, webhooks: Webhooks, guard?: Guard): App {
  const app: App = new Hono();
  app.all('/webhooks/:name', async (context) => {
    const { incoming, outgoing } = context.env;
    if (incoming.method !== 'POST') throw takesOnly('POST');
    await webhooks.receive(context.req.param('name'), incoming, guard);
    outgoing.writeHead(202, ['Content-Length', '0']).end();
    return RESPONSE_ALREADY_SENT;
  });
  const refuse = (error: unknown, context: NodeContext): Response =>
    answerProblem(secured(context), problemOf(error, log));
  return app
    .onError(refuse)
    .notFound((context) => refuse(new Problem('not-found', 'there is nothing at this path'), context));
}

function secured(context: NodeContext): NodeContext {
  context.env.outgoing.setHeaders(HEADERS);
  return context;
}

function takesOnly(methods: string): Problem {
  return new Problem('wrong-method', `this path takes ${methods}`, { headers: { Allow: methods } });
}
