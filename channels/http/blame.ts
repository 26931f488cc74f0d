import { steadyClock } from 'millrace/kit';
import { hash } from 'node:crypto';
import { onlyReads, type Request, signatureOf } from './request.ts';

/** How often a request must have failed while the provider answered another, before its message is blamed. */
const STRIKES = 3;

/** With no request to compare it with, a 500 is taken for an outage for this long. */
const LONGEST_DOUBT = 60_000;

/** If more requests than this keep failing on a provider that has worked, there is no doubt that it is down. */
const FEW = 4;

const MAX_SUSPECTS = 10_000;

interface Suspect {
  since: number;
  failedAt: number;
  strikes: number;
}

/** Tells a request that always breaks the provider from an outage, so that it doesn't hold up the flow for ever. */
export class Blame {
  /** The last read that succeeded. Repeating it tells whether the provider is up. A write is never repeated for that. */
  witness: Request | undefined;
  readonly #suspects = new Map<string, Suspect>();
  /** The latest start of a request that succeeded. */
  #workedAt: number | undefined;
  #hasGivenUp = false;
  #forbiddenInARow = 0;

  succeeded(request: Request, startedAt: number): void {
    if (onlyReads(request)) this.witness = request;
    this.#workedAt = Math.max(this.#workedAt ?? 0, startedAt);
    this.#hasGivenUp = false;
    this.#forbiddenInARow = 0;
    if (this.#suspects.size > 0) this.#suspects.delete(keyOf(request));
  }

  /** With no witness: whether a 403 is about its request, rather than about the credentials. */
  isForbiddenAlone(): boolean {
    return this.#workedAt !== undefined && ++this.#forbiddenInARow < STRIKES;
  }

  /** Notes that a call has failed all its attempts. `isUp` is what the witness showed, if there is one. */
  isToBlame(request: Request, startedAt: number, status: number | undefined, isUp: boolean | undefined): boolean {
    const key = keyOf(request);
    const suspect = this.#suspects.get(key) ?? { since: startedAt, failedAt: 0, strikes: 0 };
    if (this.#suspects.size === MAX_SUSPECTS) this.#suspects.clear();
    this.#suspects.set(key, suspect);
    suspect.failedAt = steadyClock().now();
    suspect.strikes = (isUp ?? this.#hasWorkedSince(startedAt)) ? suspect.strikes + 1 : 0;
    const isToBlame = suspect.strikes >= STRIKES || (isUp === undefined && status === 500 && this.#givesUp(suspect));
    if (isToBlame) suspect.failedAt = -Infinity;
    return isToBlame;
  }

  /** One message is given up in doubt, so that the next can show whether the provider is down. */
  #givesUp({ since, failedAt: now }: Suspect): boolean {
    if (now - since < LONGEST_DOUBT || (this.#hasGivenUp && !this.#hasWorkedSince(since))) return false;
    const failing = [...this.#suspects.values()].filter(({ failedAt }) => now - failedAt < LONGEST_DOUBT);
    if (this.#workedAt !== undefined && failing.length > FEW) return false;
    return (this.#hasGivenUp = true);
  }

  #hasWorkedSince(time: number): boolean {
    return this.#workedAt !== undefined && this.#workedAt > time;
  }
}

function keyOf(request: Request): string {
  return hash('sha1', signatureOf(request), 'base64');
}
