import { RecordError } from 'millrace';
import { closerOf } from '../../closer.ts';
import { digestOf } from './digest.ts';
import type { Endpoint, Reply } from './endpoint.ts';
import { nextLinkOf } from './link-header.ts';
import type { ChainRule } from './paginate.ts';
import { inBackground, LoopError, type Step, type Token, type Walk } from './walk.ts';

/** Loops up to this long are found before a page repeats. */
const REMEMBERED = 10_000;

/** Enough to keep the provider busy while the flow commits. */
const MOST_AHEAD = 16;

/** Follows links or cursors, and fetches the next pages while the flow works on this one. */
export class ChainWalk implements Walk {
  readonly #endpoint: Endpoint;
  readonly #rule: ChainRule;
  readonly #closer: AbortController;
  readonly #mostBytes: number;
  readonly #ahead: Promise<Step>[] = [];
  /** The newest page, while there is no room to fetch the one after it. */
  #stalled: Step | undefined;
  #taken = 0;
  readonly #recent = new Set<string>();
  /** The token at the last count that was a power of two, which finds a loop of any length (Brent's method). */
  #anchor = '';
  #count = 0;

  /** `passed` is a token that an earlier walk has found to lead backwards. */
  constructor(endpoint: Endpoint, rule: ChainRule, signal: AbortSignal, mostBytes: number, from: Token, passed: Token) {
    this.#endpoint = endpoint;
    this.#rule = rule;
    this.#closer = closerOf(signal);
    this.#mostBytes = mostBytes;
    for (const token of [from, passed]) if (token !== undefined) this.#isRepeat(token);
    this.#ahead.push(inBackground(this.#fetch(from)));
  }

  async next(): Promise<Step> {
    const step = this.#ahead.shift()!;
    this.#taken++;
    if (this.#stalled) this.#follow(this.#stalled);
    return step;
  }

  close(): void {
    this.#closer.abort();
  }

  async #fetch(token: Token): Promise<Step> {
    const { slot } = this.#rule;
    const page = token === undefined ? undefined : slot ? ([slot, token] as const) : (token as string);
    const reply = await this.#endpoint.fetch(page, { signal: this.#closer.signal });
    const next = this.#nextOf(reply);
    const step = { reply, items: reply.items, token, next, loops: next !== null && this.#isRepeat(next) };
    if (next !== null) this.#follow(step);
    return step;
  }

  #follow(step: Step): void {
    const room = Math.min(MOST_AHEAD, this.#taken, this.#mostBytes / step.reply.bytes);
    this.#stalled = this.#ahead.length >= Math.max(1, room) ? step : undefined;
    if (this.#stalled) return;
    const following = step.loops
      ? Promise.reject(new LoopError(this.#endpoint.name, 'one names a page that has been read as its next'))
      : this.#fetch(step.next);
    this.#ahead.push(inBackground(following));
  }

  #nextOf(reply: Reply): Token {
    const endpoint = this.#endpoint;
    const { kind, next: nextOf } = this.#rule;
    if (kind === 'none' || reply.status === 204) return null;
    const hasMore = endpoint.hasMore(reply);
    if (hasMore === false) return null;
    const next = nextOf
      ? endpoint.ask(`paginate.${kind}`, () => nextOf(reply))
      : nextLinkOf(reply.headers.link, reply.url);
    if (next !== undefined && next !== null && next !== '' && next !== false)
      return kind === 'cursor' ? next : endpoint.storable(next, reply);
    if (hasMore) throw new RecordError(`${endpoint.name} has more pages, but paginate.${kind} names none`);
    return null;
  }

  #isRepeat(token: Token): boolean {
    const digest = digestOf(token);
    if (this.#recent.has(digest) || digest === this.#anchor) return true;
    if (this.#recent.size < REMEMBERED) this.#recent.add(digest);
    else this.#recent.clear();
    if (Number.isInteger(Math.log2(++this.#count))) this.#anchor = digest;
    return false;
  }
}
