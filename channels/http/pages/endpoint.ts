import { type ChannelContext, OutageError, RecordError } from 'millrace';
import { inChannel, isSecretName, kindOf, messageOf, redact, show, toJson } from 'millrace/kit';
import { firstErrorOf, isRateLimit } from '../graphql.ts';
import type { JsonReply, JsonRequest, Requester } from '../requester.ts';
import type { Settings } from './options.ts';
import type { Slot } from './paginate.ts';

export interface Reply extends JsonReply {
  items: readonly unknown[];
}

/** Lets a request be called off, and hears of its waits for the limiter. */
export interface Watch {
  signal: AbortSignal;
  heldUp?<T>(wait: Promise<T>): Promise<T>;
}

export type Filled = readonly [slot: Slot, value: unknown];

const CREDENTIAL = /^(?:access_token|api[-_]?(?:key|token)|client_secret)$/i;

/** One list of an API: how to ask for a page of it, and how to read the reply. */
export class Endpoint {
  readonly settings: Settings;
  readonly #requester: Requester;
  readonly #first: URL;
  readonly #context: ChannelContext;
  readonly #filter: readonly Filled[];

  constructor(requester: Requester, first: URL, settings: Settings, context: ChannelContext, filter: Filled[] = []) {
    this.#requester = requester;
    this.#first = first;
    this.settings = settings;
    this.#context = context;
    this.#filter = filter;
  }

  get name(): string {
    return redact(this.#first.origin + this.#first.pathname);
  }

  get log(): ChannelContext['log'] {
    return this.#context.log;
  }

  /** The same list, with one more value in each request. */
  where(filled: Filled): Endpoint {
    return new Endpoint(this.#requester, this.#first, this.settings, this.#context, [...this.#filter, filled]);
  }

  /** Fetches the first page, the page at a stored link, or the one that a value names. */
  async fetch(page: string | Filled | undefined, watch: Watch): Promise<Reply> {
    const request = this.#requestFor(page);
    const { log, shared, waits } = this.#context;
    const reply = await inChannel({ log, shared, waits, ...watch }, () =>
      this.#requester.send({ ...request, signal: watch.signal }),
    );
    if (typeof this.settings.body?.query === 'string') this.#refuseGraphqlErrors(reply);
    const { items: itemsOf } = this.settings;
    const isBlank = reply.status === 204;
    const items = isBlank ? null : itemsOf ? this.ask('items', () => itemsOf(reply.body)) : reply.body;
    if (items === null || Array.isArray(items)) return { ...reply, items: items ?? [] };
    const fields = Object.keys(Object(reply.body) as object).slice(0, 20);
    throw new RecordError(
      `${this.name} answered ${reply.status} with the fields ${show(fields)}, in which items finds no list. ` +
        'Give items: (body) => body.FIELD, with ?? [] if an empty list is left out',
    );
  }

  /** Calls one of the user's functions, and names it if it throws. */
  ask<T>(name: string, call: () => T): T {
    try {
      return call();
    } catch (error) {
      if (kindOf(error)) throw error;
      throw new RecordError(`${name} failed on a page of ${this.name}: ${messageOf(error)}`, { cause: error });
    }
  }

  /** What the rule's `hasMore` says, if there is one. */
  hasMore(reply: Reply): boolean | undefined {
    const { hasMore } = this.settings.paginate;
    if (!hasMore) return undefined;
    const answer = this.ask('paginate.hasMore', () => hasMore(reply));
    if (typeof answer === 'boolean') return answer;
    throw new RecordError(`paginate.hasMore must give true or false, but for ${this.name} it gave ${show(answer)}`);
  }

  /** A next link as it may be stored: without the credentials that the provider has echoed in it. */
  storable(link: unknown, { url: from }: Reply): string {
    const url = typeof link === 'string' && /^https?:|[/?]/i.test(link) ? URL.parse(link, from.href) : null;
    if (!url || !/^https?:$/.test(url.protocol))
      throw new RecordError(`the next link of ${this.name} is no HTTP URL. If it is a cursor, use paginate.cursor`);
    url.username = url.password = url.hash = '';
    const isOwn = url.origin === this.#first.origin;
    const secrets = [...url.searchParams].filter(
      ([name, value]) => redact(value) === '***' || (isOwn && (CREDENTIAL.test(name) || this.#isOwnSecret(name))),
    );
    for (const [name] of secrets) url.searchParams.delete(name);
    return url.href;
  }

  #isOwnSecret(name: string): boolean {
    const value = this.#first.searchParams.get(name);
    return value !== null && (redact(value) === '***' || (isSecretName(name) && !/page|next|cursor/i.test(name)));
  }

  #requestFor(page: string | Filled | undefined): JsonRequest {
    const isLink = typeof page === 'string';
    const url = new URL(isLink ? page : this.#first);
    const isOwn = url.origin === this.#first.origin;
    let { body } = this.settings;
    for (const [{ param, bodyPath }, value] of isLink || !page ? this.#filter : [...this.#filter, page]) {
      if (bodyPath !== undefined) body = withValue(body, bodyPath.split('.'), value);
      else if (!isLink) url.searchParams.set(param, textOf(value));
    }
    if (isLink && isOwn) {
      for (const [name, value] of this.#first.searchParams)
        if (!url.searchParams.has(name) && this.#isOwnSecret(name)) url.searchParams.set(name, value);
    }
    if (body && !isOwn)
      throw new RecordError(`the next link of ${this.name} leads to ${url.origin}, which must not get the body`);
    const { headers, cost } = this.settings;
    return { method: body ? 'POST' : 'GET', url, headers: isOwn ? headers : undefined, body, cost, isSafe: true };
  }

  /** Data that comes with errors may lack records, so it is not used. */
  #refuseGraphqlErrors({ body }: JsonReply): void {
    const error = firstErrorOf(body);
    if (!error) return;
    const { message, code } = error;
    const Failure = isRateLimit(code) || /INTERNAL|TIMEOUT|UNAVAILABLE/i.test(code) ? OutageError : RecordError;
    throw new Failure(redact(`${this.name} answered with a GraphQL error: ${messageOf(message).slice(0, 300)}`));
  }
}

function textOf(value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  return typeof value === 'string' ? value : toJson(value);
}

function withValue(object: unknown, [name, ...rest]: string[], value: unknown): Record<string, unknown> {
  const fields = (object ?? {}) as Record<string, unknown>;
  return { ...fields, [name!]: rest.length > 0 ? withValue(fields[name!], rest, value) : value };
}
