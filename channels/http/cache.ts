import { type Duration, OutageError, RecordError } from 'millrace';
import { abortable, option, steadyClock } from 'millrace/kit';
import { heldUp } from './call.ts';
import type { Reply } from './reply.ts';
import { CredentialsError } from './status.ts';

export interface CacheOptions {
  /** How long a reply is kept. With 0, identical calls in flight are merged and nothing is kept. */
  ttl: Duration;
  /** How many replies to keep. Default 10,000. */
  max?: number;
  /** How many bytes of them to keep. Default 32 MiB. */
  maxBytes?: number;
}

export const cacheOptions = option.object({
  ttl: option.duration,
  max: option.withDefault(option.wholeNumber(1), 10_000),
  maxBytes: option.withDefault(option.wholeNumber(1), 32 * 1024 * 1024),
});

/** Keeps successes for a time, and lets identical calls share one request. */
export class Cache {
  readonly #settings: ReturnType<typeof cacheOptions>;
  /** The least recently used comes first. */
  readonly #entries = new Map<string, { reply: Reply; until: number; bytes: number }>();
  #bytes = 0;
  /** Each resolves with nothing if it ended for a reason of its caller's own. */
  readonly #flights = new Map<string, Promise<Reply | Error | undefined>>();

  constructor(settings: ReturnType<typeof cacheOptions>) {
    this.#settings = settings;
  }

  async get(key: string, signal: AbortSignal | undefined, load: () => Promise<Reply>): Promise<Reply> {
    for (;;) {
      signal?.throwIfAborted();
      const kept = this.#find(key);
      if (kept) return kept;
      const flight = this.#flights.get(key);
      if (!flight) return this.#lead(key, signal, load());
      const outcome = await heldUp(signal ? abortable(flight, signal) : flight);
      if (outcome instanceof Error) throw outcome;
      if (outcome) return outcome;
    }
  }

  #lead(key: string, signal: AbortSignal | undefined, loading: Promise<Reply>): Promise<Reply> {
    const reply = loading.then((loaded) => this.#keep(key, loaded)).finally(() => this.#flights.delete(key));
    const isShared = (error: unknown): error is Error =>
      !signal?.aborted && [RecordError, OutageError, CredentialsError].some((type) => error instanceof type);
    this.#flights.set(
      key,
      reply.catch((error: unknown) => (isShared(error) ? error : undefined)),
    );
    return reply;
  }

  #find(key: string): Reply | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    this.#drop(key);
    if (steadyClock().now() >= entry.until) return undefined;
    this.#entries.set(key, entry);
    this.#bytes += entry.bytes;
    return entry.reply;
  }

  #keep(key: string, reply: Reply): Reply {
    const { ttl, max, maxBytes } = this.#settings;
    const bytes = key.length + reply.body.length + JSON.stringify(reply.headers).length;
    if (ttl === 0 || bytes > maxBytes) return reply;
    // A small buffer is a slice of a shared pool, all of which it would keep alive.
    const body = Buffer.alloc(reply.body.length, reply.body);
    this.#entries.set(key, { reply: { ...reply, body }, until: steadyClock().now() + ttl, bytes });
    this.#bytes += bytes;
    for (const oldest of this.#entries.keys()) {
      if (this.#entries.size <= max && this.#bytes <= maxBytes) break;
      this.#drop(oldest);
    }
    return reply;
  }

  #drop(key: string): void {
    this.#bytes -= this.#entries.get(key)!.bytes;
    this.#entries.delete(key);
  }
}
