import type { IncomingMessage } from 'node:http';
import { kindOf, messageOf } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import type { Inbound, InboundRequest } from '../../core/inbound.ts';
import { QueueFullError, Sender } from '../../jobs/sender.ts';
import type { Service } from '../service.ts';
import type { Guard } from './guard.ts';
import { busy, found, Problem } from './problem.ts';
import { readBody } from './read-body.ts';
import type { ProblemCode } from './schemas/problem.ts';

/** Of all bodies that are being read or stored. A signature can't be checked until all of its body is here. */
const MAX_BYTES_IN_FLIGHT = 256 * 1024 * 1024;

/** A body of this size always has room, so that strangers' large ones can't keep the usual deliveries out. */
const SMALL_BODY = 64 * 1024;

/** Anyone may call a signed webhook, so only so often is a refusal logged. */
const WARN_EVERY = 10_000;

const CODES = { 400: 'invalid', 401: 'unauthorized', 415: 'wrong-type' } satisfies Record<number, ProblemCode>;

interface Hook {
  inbound: Inbound;
  sender: Sender<unknown>;
  warnedAt: number;
}

/** Takes requests into the queues of the served jobs' webhooks. */
export class Webhooks {
  readonly #hooks = new Map<string, Hook>();
  readonly #log: Service['log'];
  #bytesInFlight = 0;

  constructor(inbounds: readonly Inbound[], { store, log }: Service) {
    this.#log = log;
    const borrowed = { ...store, close: async () => {} };
    for (const inbound of inbounds)
      this.#hooks.set(inbound.name, { inbound, sender: new Sender(inbound.queue, borrowed), warnedAt: -Infinity });
  }

  /** Resolves once the delivery is durable. A webhook that doesn't check its caller is behind the guard, or with none, absent. */
  async receive(name: string, incoming: IncomingMessage, guard: Guard | undefined): Promise<void> {
    const known = this.#hooks.get(name);
    const hook = found(guard || known?.inbound.checksCaller ? known : undefined, 'such webhook');
    let bytes = 0;
    try {
      const objection = hook.inbound.checksCaller ? undefined : guard!.objection(incoming);
      if (objection) throw objection;
      const body = await readBody(incoming, hook.inbound.maxBytes, (more) => {
        if (bytes + more > SMALL_BODY && this.#bytesInFlight - bytes > MAX_BYTES_IN_FLIGHT)
          throw busy('too many large bodies are on their way', 1);
        this.#bytesInFlight += more;
        bytes += more;
      });
      const url = incoming.url!;
      const query = url.includes('?') ? url.slice(url.indexOf('?') + 1) : '';
      const headers = incoming.headers as InboundRequest['headers'];
      const received = await hook.inbound.receive({ body, headers, query });
      if (!('message' in received)) throw new Problem(CODES[received.status], received.reason);
      await hook.sender.hand(received.message, body.length);
    } catch (error) {
      this.#warn(hook, error);
      throw problemFor(error);
    } finally {
      this.#bytesInFlight -= bytes;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#hooks.values()].map(({ sender }) => sender.close()));
  }

  #warn(hook: Hook, error: unknown): void {
    if (performance.now() < hook.warnedAt + WARN_EVERY) return;
    hook.warnedAt = performance.now();
    this.#log.warn({ webhook: hook.inbound.name }, `a delivery was turned away: ${reportOf(error).message}`);
  }
}

/** The caller is an outsider, and learns nothing of the store. */
function problemFor(error: unknown): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof QueueFullError) return busy("the webhook's queue is full", 5);
  if (kindOf(error) === 'record') return new Problem('invalid', messageOf(error));
  return new Problem('unavailable', "the delivery can't be stored now", { headers: { 'Retry-After': '5' } });
}
