import type { IncomingHttpHeaders } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { serve } from './server.ts';

export interface Seen {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** `answer` gives `[status, body, headers]`, nothing for a plain success, or `'drop'`. Bytes are sent as they are. */
export async function serveJson(answer: (request: Seen, count: number) => unknown = () => {}) {
  const seen: Seen[] = [];
  const url = await serve((request, response) => {
    const reply = async () => {
      const { method = '', url = '', headers } = request;
      const call = { method, url, headers, body: await text(request) };
      const given = await answer(call, seen.push(call));
      if (given === 'drop') return void response.destroy();
      const [status = 200, body = 'ok', own = {}] = Array.isArray(given) ? given : [];
      response.writeHead(status, own).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
    };
    reply().catch(() => response.destroy());
  });
  return { url, seen };
}

/** Returns a function that moves the steady clock ahead, until the test ends. */
export function skipTime() {
  const now = performance.now.bind(performance);
  let skipped = 0;
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + skipped);
  onTestFinished(() => spy.mockRestore());
  return (length: number) => void (skipped += length);
}
