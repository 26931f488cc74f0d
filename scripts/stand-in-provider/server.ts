import type { HeaderStyle } from '../../src/testing/api/headers.ts';
import { type Gate, serveLimited } from '../../src/testing/api/limited-server.ts';
import { type LimitKind, LIMITS } from '../../src/testing/api/limits.ts';
import type { Counts } from './counts.ts';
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
  { limit: rule, longestReply = 0, retryAfter, headers, items = 1e9 }: ProviderOptions = {},
  routes: Routes = itemRoutes(items),
): Promise<Provider> {
  const limit = rule && LIMITS[rule.kind](rule.count, rule.window ?? 1000);
  const counts: Counts = { accepted: [], refused: [] };
  const gate: Gate = {
    now: () => performance.timeOrigin + performance.now(),
    limit: () => limit,
    retryAfter,
    headers,
    onRefusal: () => counts.refused.push(performance.now()),
  };
  const server = await serveLimited(gate, (request, response) => {
    counts.accepted.push(performance.now());
    const [status, body = null] = routes(new URL(request.url!, 'http://localhost'));
    const reply = (): void =>
      void response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    if (longestReply > 0) setTimeout(reply, Math.random() * longestReply);
    else reply();
  });
  return {
    ...counts,
    url: server.url,
    setLimit(count) {
      if (!limit) throw new Error('the provider was started with no limit, so it has none to change');
      limit.count = count;
    },
    close: () => void server.close(),
  };
}
