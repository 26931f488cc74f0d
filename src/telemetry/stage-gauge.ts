import { endsByItself } from '../core/call-scope.ts';
import type { Wait } from '../core/flow-view.ts';
import type { LimiterGauge, LimiterUse, Waits } from '../core/waits.ts';
import { OTHER } from './family.ts';
import { Share } from './share.ts';
import { Trouble } from './trouble.ts';
import { Usage } from './usage.ts';

/** A stage that makes a client for each tenant would otherwise show limiters without end. */
const MAX_LIMITERS = 20;

/** A source, a stage, or a lane's commit. It outlives the lane's attempts. */
export class StageGauge implements Waits {
  readonly id: string;
  /** It has had work under way. */
  readonly busy: Share;
  /** It has been what its lane waited for. */
  readonly holdsBack: Share;
  readonly trouble = new Trouble();
  /** By the limiter's name. */
  readonly usages = new Map<string, Usage>();
  /** Why it last put a message aside. */
  parkedFor: Wait | undefined;
  #chunks = 0;
  #movedAt = 0;

  constructor(id: string, now: number) {
    this.id = id;
    this.busy = new Share(now);
    this.holdsBack = new Share(now);
  }

  get hasChunks(): boolean {
    return this.#chunks > 0;
  }

  /** For how long no chunk has come or gone, while it has had one. */
  stalledFor(now: number): number {
    return this.hasChunks ? now - this.#movedAt : 0;
  }

  count(change: 1 | -1, now: number): void {
    this.#chunks += change;
    this.#movedAt = now;
    this.busy.set(this.hasChunks, now);
  }

  empty(now: number): void {
    this.#chunks = 0;
    this.busy.set(false, now);
  }

  /** The name of the limiter that sets its pace, if one does. */
  limitedBy(now: number): string | undefined {
    for (const [name, usage] of this.usages) if (usage.setsPace(now)) return name;
    return undefined;
  }

  useOf(limiter: LimiterGauge): LimiterUse {
    const isNamed = this.usages.size < MAX_LIMITERS || this.usages.has(limiter.name);
    const name = isNamed ? limiter.name : OTHER;
    let usage = this.usages.get(name);
    if (!usage) this.usages.set(name, (usage = new Usage()));
    if (isNamed) usage.limiter = limiter;
    return usage;
  }

  troubled<T>(trouble: Wait, wait: Promise<T>): Promise<T> {
    return this.trouble.troubled({ ...trouble, stage: this.id }, wait);
  }

  parked(reason: string): void {
    const stage = this.id;
    this.parkedFor = endsByItself(reason)
      ? { kind: 'rate-limit', stage, text: `the rate limit, at ${stage}` }
      : { kind: 'outage', stage, text: `messages are parked at ${stage}: ${reason}` };
  }
}
