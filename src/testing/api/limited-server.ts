import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type HeaderStyle, limitHeaders } from './headers.ts';
import type { Limit } from './limits.ts';

export interface Gate {
  /** Milliseconds since 1970. */
  now: () => number;
  /** Requests beyond it are refused with 429. */
  limit: () => Limit | undefined;
  /** The seconds that a refusal asks to wait. */
  retryAfter?: number | undefined;
  headers?: HeaderStyle | undefined;
  onRefusal: (request: IncomingMessage) => void;
}

export interface LimitedServer {
  url: string;
  close(): Promise<void>;
}

/** An HTTP server on loopback. `answer` gets the requests that the limit admits, with its headers already set. */
export async function serveLimited(
  gate: Gate,
  answer: (request: IncomingMessage, response: ServerResponse) => void,
): Promise<LimitedServer> {
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const now = gate.now();
    const limit = gate.limit();
    const isAdmitted = limit?.admit(now) ?? true;
    if (limit && gate.headers)
      for (const [name, value] of Object.entries(limitHeaders(gate.headers, limit, now)))
        response.setHeader(name, value);
    if (isAdmitted) return answer(request, response);
    gate.onRefusal(request);
    if (gate.retryAfter !== undefined) response.setHeader('retry-after', gate.retryAfter);
    response.writeHead(429).end();
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
