import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Counts } from './counts.ts';
import { type HeaderStyle, limitHeaders } from './headers.ts';
import { type LimitKind, LIMITS } from './limits.ts';
import { itemRoutes, type Routes } from './routes.ts';

export interface ProviderOptions {
  /** Requests beyond it are refused with 429. The window's default is 1,000 ms. */
  limit?: { kind: LimitKind; count: number; window?: number };
  /** Replies take from 0 to this many milliseconds. A refusal comes at once. */
  longestReply?: number;
  /** The seconds that a refusal asks to wait. */
  retryAfter?: number | undefined;
  headers?: HeaderStyle | undefined;
  /** How many items it has. Default a billion. */
  items?: number;
}

export interface Provider extends Counts {
  url: string;
  setLimit(count: number): void;
  close(): void;
}

/** A rate-limited JSON API on loopback, which keeps its own count. */
export async function startProvider(
  { limit: rule, longestReply = 0, retryAfter, headers: style, items = 1e9 }: ProviderOptions = {},
  routes: Routes = itemRoutes(items),
): Promise<Provider> {
  const limit = rule && LIMITS[rule.kind](rule.count, rule.window ?? 1000);
  const counts: Counts = { accepted: [], refused: [] };
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const now = performance.timeOrigin + performance.now();
    const isAccepted = limit?.admit(now) ?? true;
    counts[isAccepted ? 'accepted' : 'refused'].push(performance.now());
    const headers = { ...(limit && style && limitHeaders(style, limit, now)) };
    if (!isAccepted) {
      response
        .writeHead(429, retryAfter === undefined ? headers : { ...headers, 'retry-after': String(retryAfter) })
        .end();
      return;
    }
    const [status, body = null] = routes(new URL(request.url!, 'http://localhost'));
    const reply = (): void =>
      void response.writeHead(status, { ...headers, 'content-type': 'application/json' }).end(JSON.stringify(body));
    if (longestReply > 0) setTimeout(reply, Math.random() * longestReply);
    else reply();
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    ...counts,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    setLimit(count) {
      if (!limit) throw new Error('the provider was started with no limit, so it has none to change');
      limit.count = count;
    },
    close: () => server.close().closeAllConnections(),
  };
}
