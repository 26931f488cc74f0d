import { setTimeout } from 'node:timers/promises';
import {
  backoffDelay,
  currentCall,
  FatalError,
  kindOf,
  type Limiter,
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

const UTF_8 = new TextDecoder('utf-8', { fatal: true });

/** Gets JSON from one provider, and classes each failure as the message's, an outage, or the end of the flow. */
export class Client {
  readonly #limiter: Limiter;
  /** The last request that succeeded. */
  #known: Request | undefined;

  constructor(limiter: Limiter) {
    this.#limiter = limiter;
  }

  async get(request: Request): Promise<unknown> {
    const reply = await this.#getWithRetries(request);
    const { status, body } = reply;
    if (status >= 200 && status < 300) {
      this.#known = request;
      return jsonOf(reply, request);
    }
    const message = `${nameOf(request)} answered ${status}${body.length > 0 ? `: ${excerptOf(reply)}` : ''}`;
    if (status === 401 || status === 403) throw new FatalError(`${message}. Check the credentials`);
    if (isTransient(status) && (status !== 500 || (await this.#isDown(request)))) throw new OutageError(message);
    throw new HttpError(status, message);
  }

  /** A 500 may be caused by what was asked. It is an outage if a request that has worked fails now too. */
  async #isDown({ signal }: Request): Promise<boolean> {
    return this.#known !== undefined && isTransient((await this.#getWithRetries({ ...this.#known, signal })).status);
  }

  async #getWithRetries(request: Request): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      try {
        const reply = await this.#follow(request);
        if (attempt === ATTEMPTS || !isTransient(reply.status)) return reply;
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
      if (target.origin !== url.origin)
        throw new FatalError(
          `${nameOf(request)} is redirected to ${target.origin}. If that is the API's address, use it as baseUrl`,
        );
      url = target;
    }
    throw new RecordError(`${nameOf(request)} is redirected more than ${MAX_REDIRECTS} times`);
  }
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
