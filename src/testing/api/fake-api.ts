import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Clock } from '../../core/clock.ts';
import type { Duration } from '../../core/duration.ts';
import { messageOf } from '../../core/errors.ts';
import { parseJson, toJson } from '../../core/json.ts';
import { option } from '../../core/options.ts';
import { parseRate } from '../../throttle/rate.ts';
import { parkRequest } from '../idleness.ts';
import { clockOption, latestClock } from '../test-clock.ts';
import type { HeaderStyle } from './headers.ts';
import { type LimitedServer, serveLimited } from './limited-server.ts';
import { type Limit, LIMIT_KINDS, type LimitKind, LIMITS } from './limits.ts';
import { type FakeRequest, type FakeRoute, routerOption } from './routes.ts';

export interface FakeApiOptions {
  /** By names such as `GET /users/:id`. Other requests get 404, and a route that throws gives 500. */
  routes: Record<string, FakeRoute>;
  /** Such as `10/s`. Requests beyond it get 429. */
  rate?: string;
  /** How the rate is counted. Default `sliding window`. */
  counting?: LimitKind;
  /** How long a refusal asks the caller to wait. */
  retryAfter?: Duration;
  /** The headers in which it tells of its limit. By default it tells nothing. */
  headers?: HeaderStyle;
  /** How long each answer takes. A refusal comes at once. */
  latency?: Duration;
  /** Default: the clock of the test job that was started last. */
  clock?: Clock;
}

export interface FakeApi extends LimitedServer {
  /** The requests that the limit admitted, in the order of their arrival. */
  readonly requests: FakeRequest[];
  /** How many it refused. */
  readonly refused: number;
}

const fakeApiOptions = option.object({
  routes: routerOption,
  rate: option.optional(option.define("a rate such as '50/s'", parseRate)),
  counting: option.withDefault(option.oneOf(...LIMIT_KINDS), 'sliding window'),
  retryAfter: option.optional(option.duration),
  headers: option.optional(option.oneOf('ietf', 'x-ratelimit')),
  latency: option.withDefault(option.duration, 0),
  clock: option.optional(clockOption),
});

/** Starts a JSON API on loopback, with a rate limit and a latency that follow virtual time. */
export async function fakeApi(options: FakeApiOptions): Promise<FakeApi> {
  const { routes, rate, counting, retryAfter, headers, latency, clock: given } = fakeApiOptions(options, 'fakeApi()');
  const clock = (): Clock => given ?? latestClock();
  const requests: FakeRequest[] = [];
  let refused = 0;

  /** Each clock has a count of its own, since times of different clocks can't be compared. */
  const limits = new WeakMap<Clock, Limit>();
  function limit(): Limit | undefined {
    if (rate && !limits.has(clock())) limits.set(clock(), LIMITS[counting](rate.count, rate.window));
    return limits.get(clock());
  }

  async function replyTo(incoming: IncomingMessage): Promise<Response> {
    const { method = 'GET', url = '/' } = incoming;
    const { pathname: path, searchParams } = new URL(`http://localhost${url}`);
    const { route, params = {} } = routes(method, path) ?? {};
    const [query, at] = [Object.fromEntries(searchParams), new Date(clock().now())];
    const request: FakeRequest = { method, path, params, query, headers: incoming.headers, body: undefined, at };
    requests.push(request);
    const sent = await text(incoming);
    if (sent) request.body = incoming.headers['content-type']?.includes('json') ? parseJson(sent) : sent;
    if (!route) return Response.json({ error: `the fake API has no route for ${method} ${path}` }, { status: 404 });
    const answer = await route(request);
    if (answer instanceof Response) return answer;
    return new Response(toJson(answer ?? null), { headers: { 'content-type': 'application/json' } });
  }

  async function answer(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const reply = await replyTo(incoming).catch((error: unknown) =>
      Response.json({ error: messageOf(error) }, { status: 500 }),
    );
    const body = Buffer.from(await reply.arrayBuffer());
    if (latency > 0 && !response.destroyed) await keepWaiting(response, clock(), latency);
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(body);
  }

  const server = await serveLimited(
    {
      now: () => clock().now(),
      limit,
      headers,
      retryAfter: retryAfter === undefined ? undefined : Math.ceil(retryAfter / 1000),
      onRefusal: () => refused++,
    },
    (incoming, response) => void answer(incoming, response).catch(() => response.destroy()),
  );
  return {
    ...server,
    requests,
    get refused() {
      return refused;
    },
  };
}

/** Ends early if the caller gives up. */
function keepWaiting(response: ServerResponse, clock: Clock, latency: number): Promise<void> {
  return new Promise((resolve) => {
    const unpark = parkRequest();
    const end = (): void => {
      cancel();
      unpark();
      resolve();
    };
    const cancel = clock.setTimer(latency, end);
    response.once('close', end);
  });
}
