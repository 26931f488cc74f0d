import { kindOf } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';

/**
 * A replayed message can fail its whole lane, as a corrected row with a field that the table lacks does. The lane's next
 * attempt then turns down the requests that were in flight, so that a replay never stops a flow for good.
 */
export class Suspects {
  /** By lane: the keys of the requests in its chunk. */
  readonly #inFlight = new Map<string, string[]>();
  readonly #reasons = new Map<string, string>();

  noteInFlight(lane: string, requests: string[]): void {
    this.#inFlight.set(lane, requests);
  }

  /** Whether a replay may have caused the error, so that the lane should be tried without it. */
  blame(lane: string, error: unknown): boolean {
    const requests = this.#inFlight.get(lane) ?? [];
    const kind = kindOf(error);
    this.#inFlight.delete(lane);
    if (kind === 'outage' || kind === 'elsewhere' || kind === 'interrupted') return false;
    const reason = `it, or a letter that was replayed with it, failed the flow: ${reportOf(error).message}`;
    for (const key of requests) this.#reasons.set(key, reason);
    return requests.length > 0;
  }

  reasonAgainst(request: string): string | undefined {
    return this.#reasons.get(request);
  }

  clear(request: string): void {
    this.#reasons.delete(request);
  }
}
