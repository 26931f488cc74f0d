import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate } from 'node:timers/promises';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { reportOf } from '../../core/fault.ts';
import type { Call } from './route.ts';

/** A client that takes nothing for this long is cut off. */
const STALL = 60_000;

const HEARTBEAT = 15_000;

/** How long a stream may keep the event loop from the flows. */
const TURN = 5;

export const EVENTS = 'text/event-stream';

type Source = (ended: AbortSignal) => AsyncIterable<string>;

/** Fires when the client has gone, or the server closes. */
export function endOf({ context, closing }: Call<unknown, unknown, unknown>): AbortSignal {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  closing.addEventListener('abort', end, { signal: ended.signal });
  context.env.outgoing.once('close', end);
  if (closing.aborted || context.env.outgoing.destroyed) end();
  return ended.signal;
}

/**
 * Sends text no faster than the client takes it, so a slow one holds only a few pieces. A stream that fails or is cut short
 * ends without its last chunk, so that no client takes a part for the whole.
 */
export async function stream(call: Call<unknown, unknown, unknown>, type: string, source: Source): Promise<Response> {
  const { outgoing } = call.context.env;
  const free = call.streams.take();
  const signal = endOf(call);
  try {
    // nginx would otherwise hold the pieces back.
    outgoing.writeHead(200, { 'Content-Type': type, 'X-Accel-Buffering': 'no' }).flushHeaders();
    outgoing.setTimeout(STALL, () => outgoing.destroy());
    await pipeline(Readable.from(call.context.req.method === 'HEAD' ? [] : paced(source(signal))), outgoing, {
      signal,
    });
  } catch (error) {
    if (!signal.aborted) call.service.log.warn({ error: reportOf(error) }, 'a streamed reply was cut short');
  } finally {
    free();
  }
  return RESPONSE_ALREADY_SENT;
}

/** Server-sent events. While there are none, a comment now and then keeps proxies from closing the connection. */
export async function streamEvents(call: Call<unknown, unknown, unknown>, source: Source): Promise<Response> {
  const { outgoing } = call.context.env;
  const heartbeat = setInterval(() => {
    if (!outgoing.writableNeedDrain && !outgoing.writableEnded) outgoing.write(':\n\n');
  }, HEARTBEAT);
  try {
    return await stream(call, EVENTS, source);
  } finally {
    clearInterval(heartbeat);
  }
}

export function event(id: number, data: unknown): string {
  return `id: ${id}\ndata: ${JSON.stringify(data)}\n\n`;
}

/** Where a client that reconnects has left off. */
export function lastEventId({ context }: Call<unknown, unknown, unknown>): number | undefined {
  const id = context.req.header('last-event-id') ?? '';
  return /^\d{1,15}$/.test(id) ? Number(id) : undefined;
}

/** SQLite answers at once, and so does a quick client, so nothing else would make the stream wait. */
async function* paced(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  let turnEnds = performance.now() + TURN;
  for await (const piece of pieces) {
    yield piece;
    if (performance.now() < turnEnds) continue;
    await setImmediate();
    turnEnds = performance.now() + TURN;
  }
}
