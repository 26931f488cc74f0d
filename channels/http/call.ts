import { FatalError, OutageError, RecordError } from 'millrace';
import { backoffDelay, currentCall, sleep, steadyClock } from 'millrace/kit';
import { Exchange } from './exchange.ts';
import type { Provider } from './provider.ts';
import { describe, httpErrorOf, type Reply } from './reply.ts';
import { IDEMPOTENCY_KEY, isRepeatable, type Request } from './request.ts';
import { CredentialsError, isSuccess, isTransient, NoAnswerError } from './status.ts';
import type { Tenant } from './tenants.ts';

const ATTEMPTS = 3;
const BACKOFF = { initial: 100, max: 1000 };

/** The longest that a tenant's message is put aside for an outage. */
const LONGEST_PARKING = 10_000;

const NOT_REPEATED =
  '. It may have taken effect, so it is not repeated. If repeating is safe, give it an idempotencyKey or safe: true';

type Outcome = Reply | NoAnswerError;

/** One request, with its retries. It classes a failure as the message's, an outage, or the end of the flow. */
export class Call {
  readonly #provider: Provider;
  readonly #tenant: Tenant;
  readonly #request: Request;
  readonly #exchange: Exchange;
  readonly #startedAt = steadyClock().now();
  /** When it stops waiting for an open breaker. */
  readonly #patientUntil: number;
  /** When the last attempt ended that the provider may still be working on. */
  #lostAt: number;

  constructor(provider: Provider, tenant: Tenant, request: Request) {
    this.#provider = provider;
    this.#tenant = tenant;
    this.#request = request;
    this.#exchange = new Exchange(provider, tenant);
    this.#patientUntil = this.#startedAt + tenant.breaker.patience;
    this.#lostAt = request.sentBefore ?? -Infinity;
  }

  /** Resolves only with a success. */
  async run(): Promise<Reply> {
    const { breaker, blame } = this.#tenant;
    for (let attempts = 0; ;) {
      if (!breaker.isPassable) await this.#waitForBreaker();
      try {
        const outcome = await this.#attempt(this.#request);
        if (!outcome) continue;
        attempts++;
        if (isFailure(outcome)) {
          await this.#throwUnlessRepeated(outcome, attempts);
        } else if (isSuccess(outcome.status)) {
          if (!outcome.stream) blame.succeeded(this.#request, this.#startedAt);
          return outcome;
        } else if (!this.#isStillAtWork(outcome)) {
          throw await this.#errorOf(outcome);
        }
      } finally {
        breaker.leave(this.#exchange);
      }
      if (!breaker.isOpen) await heldUp(sleep(steadyClock(), backoffDelay(attempts, BACKOFF), this.#request.signal));
    }
  }

  async #attempt(request: Request): Promise<Outcome | undefined> {
    const outcome = await this.#exchange.follow(request).catch((error: unknown) => {
      if (error instanceof NoAnswerError) return error;
      throw error;
    });
    if (outcome && isFailure(outcome)) this.#tenant.breaker.failed(reasonOf(request, outcome));
    else if (outcome) this.#tenant.breaker.answered();
    return outcome;
  }

  async #waitForBreaker(): Promise<void> {
    const { name, breaker } = this.#tenant;
    const { signal } = this.#request;
    signal?.throwIfAborted();
    if (name !== undefined)
      currentCall()?.mayPark?.(name, Math.min(breaker.age + BACKOFF.max, LONGEST_PARKING), breaker.reason);
    if (steadyClock().now() < this.#patientUntil) {
      const turn = breaker.turn(this.#patientUntil, signal);
      const text = `waiting out an outage: ${breaker.reason}`;
      const since = Math.round(Date.now() - breaker.age);
      if (await heldUp(currentCall()?.waits?.troubled({ kind: 'outage', text, since }, turn) ?? turn)) return;
    }
    signal?.throwIfAborted();
    throw new OutageError(breaker.reason);
  }

  async #throwUnlessRepeated(failure: Outcome, attempts: number): Promise<void> {
    const request = this.#request;
    const { breaker, blame } = this.#tenant;
    const reply = failure instanceof NoAnswerError ? undefined : failure;
    const hasLeft = !(failure instanceof NoAnswerError) || failure.hasLeft;
    const reason = reasonOf(request, failure);
    const blamed = (advice: string): RecordError =>
      reply ? httpErrorOf(request, reply, advice) : new RecordError(reason + advice);
    // These say that the provider as a whole is unavailable.
    const isGeneral = !hasLeft || reply?.status === 503;
    if (hasLeft) this.#lostAt = steadyClock().now();
    if (hasLeft && !isRepeatable(request))
      throw isGeneral || breaker.isOpen ? new OutageError(reason) : blamed(NOT_REPEATED);
    if (attempts < ATTEMPTS && !breaker.isProbing(this.#exchange)) return;

    const witness = hasLeft && (await this.#askWitness());
    const isUp = blame.witness && !!witness && !isFailure(witness);
    if (!isGeneral && blame.isToBlame(request, this.#startedAt, reply?.status, isUp)) throw blamed('');
    if (!breaker.isOpen) throw new OutageError(reason);
  }

  /** Whether a 409 may only mean that the provider has not finished an earlier attempt with the same key. */
  #isStillAtWork({ status }: Reply): boolean {
    const hasKey = IDEMPOTENCY_KEY in this.#request.headers;
    return status === 409 && hasKey && steadyClock().now() < this.#lostAt + this.#provider.transport.timeout;
  }

  async #errorOf(reply: Reply): Promise<Error> {
    const { status, isForeign, url } = reply;
    const { blame } = this.#tenant;
    const message = describe(this.#request, reply);
    if (status === 407) return new FatalError(`${message}. Check the credentials of the proxy`);
    if (status === 401 && isForeign)
      return new FatalError(
        `${message}. That came from ${url.origin}, which gets no credentials. If it is the API's address, use it as baseUrl`,
      );
    let isRejected = status === 401;
    if (status === 403 && !isForeign) {
      const witness = await this.#askWitness();
      if (blame.witness && (!witness || isFailure(witness))) return new OutageError(message);
      isRejected = witness ? [401, 403].includes((witness as Reply).status) : !blame.isForbiddenAlone();
    }
    return isRejected ? new CredentialsError(`${message}. Check the credentials`) : httpErrorOf(this.#request, reply);
  }

  async #askWitness(): Promise<Outcome | undefined> {
    const { blame, breaker } = this.#tenant;
    if (!blame.witness || (breaker.isOpen && !breaker.isProbing(this.#exchange))) return undefined;
    return this.#attempt({ ...blame.witness, signal: this.#request.signal });
  }
}

/** Marks a wait as not the doing of the flow's function that is running. */
export function heldUp<T>(wait: Promise<T>): Promise<T> {
  return currentCall()?.heldUp(wait) ?? wait;
}

function isFailure(outcome: Outcome): outcome is NoAnswerError | (Reply & { readonly isFailure: true }) {
  return outcome instanceof NoAnswerError || isTransient(outcome.status);
}

function reasonOf(request: Request, outcome: Outcome): string {
  return outcome instanceof NoAnswerError ? outcome.message : describe(request, outcome);
}
