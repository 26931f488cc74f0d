import type { Dispatcher } from 'undici';
import { basicAuthOf } from '../core/basic-auth.ts';
import { abortable } from '../core/clock.ts';
import { openDispatcher } from '../core/dispatcher.ts';

/** Only the signal of a post is meant to end it. */
const SILENCE = 60_000;

export interface Post {
  headers: Record<string, string>;
  body: string;
  signal: AbortSignal;
}

/**
 * One POST on a connection of its own, which ends when `read` has what it wants of the reply. It follows no redirect, since
 * that would turn it into a GET, or take its headers to another host.
 */
export async function post<T>(
  url: URL,
  { headers, body, signal }: Post,
  read: (reply: Dispatcher.ResponseData) => T | Promise<T>,
): Promise<T> {
  const dispatcher = await openDispatcher(SILENCE);
  try {
    const all = new Headers({ 'user-agent': 'millrace', ...basicAuthOf(url) });
    for (const [name, value] of Object.entries(headers)) all.set(name, value);
    const request = { origin: url.origin, path: url.pathname + url.search, headers: Object.fromEntries(all), body };
    // The library heeds a signal only once it has a connection.
    const reply = await abortable(dispatcher.request({ ...request, method: 'POST', signal }), signal);
    reply.body.on('error', () => {});
    return await read(reply);
  } finally {
    await dispatcher.destroy();
  }
}
