import { setTimeout } from 'node:timers/promises';
import {
  backoffDelay,
  currentCall,
  FatalError,
  kindOf,
  type Limiter,
  messageOf,
  OutageError,
  parseJson,
  RecordError,
  show,
} from 'millrace';
import { exchange, nameOf, type Reply, type Request } from './exchange.ts';
import { HttpError, isTransient } from './status.ts';

const ATTEMPTS = 3;
const BACKOFF = { initial: 100, max: 1000 };
const MAX_REDIRECTS = 5;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** How often a request must have failed while the provider answered another, before its message is blamed. */
const STRIKES = 3;

/** With no request that has worked to compare it with, a 500 is taken for an outage for this long. */
const LONGEST_DOUBT = 60_000;

const MAX_SUSPECTS = 10_000;

const UTF_8 = new TextDecoder('utf-8', { fatal: true });

/** Gets JSON from one provider, and classes each failure as the message's, an outage, or the end of the flow. */
export class Client {
  readonly #limiter: Limiter;
  /** The last request that succeeded. Repeating it tells whether the provider is up. */
  #known: Request | undefined;
  /** By URL: requests that keep failing. */
  readonly #suspects = new Map<string, { since: number; strikes: number }>();
  #hasGivenUp = false;

  constructor(limiter: Limiter) {
    this.#limiter = limiter;
  }

  async get(request: Request): Promise<unknown> {
    const reply = await this.#getWithRetries(request).catch(async (error: unknown) => {
      throw kindOf(error) === 'outage' && (await this.#isToBlame(request)) ? new RecordError(messageOf(error)) : error;
    });
    const { status, body } = reply;
    if (isSuccess(reply)) {
      this.#known = request;
      this.#suspects.delete(request.url.href);
      return jsonOf(reply, request);
    }
    const message = `${nameOf(request)} answered ${status}${body.length > 0 ? `: ${excerptOf(reply)}` : ''}`;
    if (status === 401 || (status === 403 && !(await this.#answersOthers(request))))
      throw new FatalError(`${message}. Check the credentials`);
    // These two say that the provider as a whole is unavailable.
    if (status === 429 || status === 503) throw new OutageError(message);
    if (isTransient(status) && !(await this.#isToBlame(request, status))) throw new OutageError(message);
    throw new HttpError(status, message);
  }

  /** One request that always breaks the provider must not hold up the flow for ever. */
  async #isToBlame(request: Request, status?: number): Promise<boolean> {
    const { href } = request.url;
    const suspect = this.#suspects.get(href) ?? { since: performance.now(), strikes: 0 };
    if (this.#suspects.size === MAX_SUSPECTS) this.#suspects.clear();
    this.#suspects.set(href, suspect);
    suspect.strikes = (await this.#answersOthers(request)) ? suspect.strikes + 1 : 0;
    if (this.#known) return suspect.strikes >= STRIKES;
    // One message is given up in doubt, so that the next can show whether the provider is down.
    const givesUp = !this.#hasGivenUp && status === 500 && performance.now() - suspect.since > LONGEST_DOUBT;
    this.#hasGivenUp ||= givesUp;
    return givesUp;
  }

  async #answersOthers({ signal }: Request): Promise<boolean> {
    return this.#known !== undefined && this.#follow({ ...this.#known, signal }).then(isSuccess, () => false);
  }

  async #getWithRetries(request: Request): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      try {
        const reply = await this.#follow(request);
        if (attempt === ATTEMPTS || !isTransient(reply.status) || reply.status === 429) return reply;
      } catch (error) {
        if (attempt === ATTEMPTS || kindOf(error) !== 'outage') throw error;
      }
      const call = currentCall();
      const wait = setTimeout(backoffDelay(attempt, BACKOFF));
      await (call?.heldUp(wait) ?? wait);
    }
  }

  /** Each redirect is charged to the limiter. None leads to another origin, which must not see the headers. */
  async #follow(request: Request): Promise<Reply> {
    let { url } = request;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const reply = await exchange({ ...request, url }, this.#limiter);
      const target = REDIRECTS.has(reply.status) && reply.location ? URL.parse(reply.location, url.href) : null;
      if (!target) return reply;
      if (target.origin !== url.origin) {
        throw new FatalError(
          `${nameOf(request)} is redirected to ${target.origin}. If that is the API's address, use it as baseUrl`,
        );
      }
      url = target;
    }
    throw new RecordError(`${nameOf(request)} is redirected more than ${MAX_REDIRECTS} times`);
  }
}

function isSuccess({ status }: Reply): boolean {
  return status >= 200 && status < 300;
}

function jsonOf(reply: Reply, request: Request): unknown {
  if (reply.status === 204) return null;
  try {
    return parseJson(UTF_8.decode(reply.body));
  } catch {
    throw new RecordError(
      `${nameOf(request)} answered ${reply.status} with a body that is not JSON in UTF-8: ${excerptOf(reply)}`,
    );
  }
}

function excerptOf({ body }: Reply): string {
  return show(body.toString('utf8', 0, 16_384).replaceAll(/\s+/g, ' ').trim());
}
