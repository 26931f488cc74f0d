import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import type Bottleneck from 'bottleneck';
import type { Clock } from '../core/clock.ts';
import type { QuotaView } from '../core/flow-view.ts';
import type { Records } from '../core/store.ts';
import type { LimiterGauge } from '../core/waits.ts';
import { type Charge, pacedOf, Quota } from './quota.ts';
import type { Limits } from './rate.ts';
import { steadySystemClock } from './steady-clock.ts';

/** bottleneck manages a few hundred jobs a second, so each job is a round that grants all the permits then due. */
const ROUND = 2;

/** Only a job that has a limit waits for it to load. */
const loadBottleneck = (): typeof Bottleneck => createRequire(import.meta.url)('bottleneck') as typeof Bottleneck;

const LOOK_AT_ASIDE = 100;

/** Past this many quotas in use, those that settle share a round. */
const FEW_QUOTAS = 8;

/** What has been learned of a key is forgotten when it has been idle for this long. */
const IDLE_KEY = 60_000;

/** The gauge looks for the busiest key among this many. */
const KEYS_LOOKED_AT = 200;

export interface PermitSettings extends Limits {
  /** Names the quota in the store. */
  name: string;
  perKey?: Limits | undefined;
  /** Whether permits are for calls to a provider, whose replies are reported. */
  hasProvider?: boolean;
}

interface Waiter {
  cost: number;
  resolve(grant: Charge): void;
  reject(error: unknown): void;
}

/** Those who wait with one key, in their order, and the quotas that they need: the key's own comes first. */
interface Line {
  quotas: Quota[];
  waiters: Set<Waiter>;
  /** While its own quota is far off, it asks nothing of the whole one, which other processes may then use. */
  isAside: boolean;
}

/** A limiter's permits on one store. Keys take turns, so one that is throttled holds up no other. */
export class Permits implements LimiterGauge {
  readonly #records: Records;
  readonly #clock: Clock;
  readonly #settings: PermitSettings;
  readonly #whole: Quota;
  readonly #lines = new Map<string | undefined, Line>();
  /** The lines that have waiters, in the order of their turns. */
  readonly #turns = new Set<Line>();
  /** The quotas that may have to settle. */
  readonly #active = new Set<Quota>();
  readonly #rounds = new (loadBottleneck())({ minTime: ROUND });
  #next: { at: number; cancel(): void } | undefined;
  #sweptAt: number;
  #isClosed = false;

  constructor(records: Records, clock: Clock, settings: PermitSettings) {
    this.#clock = clock;
    this.#sweptAt = clock.now();
    this.#records = records;
    this.#settings = settings;
    this.#whole = this.#quota(undefined, settings);
  }

  /** About how long an attempt would wait for its key's own limits. */
  wait(key: string): number {
    return this.#lineOf(key).quotas[0]!.wait(this.#clock.now());
  }

  isAtCap(key: string): boolean {
    return this.#lineOf(key).quotas[0]!.isAtCap;
  }

  get name(): string {
    return this.#settings.name;
  }

  gauge(): ReturnType<LimiterGauge['gauge']> {
    const now = this.#clock.now();
    const busiest = new Map<string, QuotaView>();
    // A throttle without a key has the empty one.
    const isPerKey = this.#lines.size > 1 || !this.#lines.has('');
    for (const quota of this.#keysToLookAt()) {
      for (const view of quota.views(now)) {
        const limit = `${view.window} ${view.isLearned}`;
        if (view.used > (busiest.get(limit)?.used ?? -1)) busiest.set(limit, isPerKey ? { ...view, isPerKey } : view);
      }
    }
    const pause = this.#whole.pausedUntil - now;
    return {
      quotas: [...this.#whole.views(now), ...busiest.values()],
      ...(pause > 0 && { pausedUntil: Math.round(Date.now() + pause) }),
    };
  }

  /** A grant at once, if nobody is ahead. */
  take(key: string | undefined, cost: number): Charge | undefined {
    const now = this.#clock.now();
    const line = this.#lineOf(key);
    if (line.quotas.some((quota) => quota.due(now, cost) > now) || line.waiters.size > 0) return undefined;
    if (line.quotas.length > 1 && this.#turns.size > 0) return undefined;
    this.#planRound(now + 50);
    return this.#charge(line, now, cost);
  }

  enqueue(key: string | undefined, cost: number, signal: AbortSignal | undefined): Promise<Charge> {
    const line = this.#lineOf(key);
    let abort: () => void;
    return new Promise<Charge>((resolve, reject) => {
      const waiter = { cost, resolve, reject };
      abort = () => {
        this.#leave(line, waiter);
        reject(signal!.reason as Error);
        if (this.#turns.size === 0) this.#planRound(0);
      };
      if (signal) setMaxListeners(Infinity, signal);
      signal?.addEventListener('abort', abort);
      line.waiters.add(waiter);
      this.#turns.add(line);
      for (const quota of askedBy(line)) {
        quota.waiting.count++;
        quota.waiting.cost += cost;
        quota.waiting.largest = Math.max(quota.waiting.largest, cost);
        this.#active.add(quota);
      }
      if (line.waiters.size === 1) this.#round();
    }).finally(() => signal?.removeEventListener('abort', abort));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#next?.cancel();
    await Promise.all([...this.#active].map((quota) => quota.close()));
  }

  /** Those in use come first. */
  #keysToLookAt(): Set<Quota> {
    const found = new Set<Quota>();
    for (const all of [this.#active, this.#lines.values()]) {
      for (const each of all) {
        if (found.size >= KEYS_LOOKED_AT) break;
        found.add(each instanceof Quota ? each : each.quotas[0]!);
      }
    }
    found.delete(this.#whole);
    return found;
  }

  #lineOf(key: string | undefined): Line {
    let line = this.#lines.get(key);
    if (line) return line;
    this.#forgetIdleKeys();
    const { rate, concurrency, perKey = { rate: [], concurrency: undefined } } = this.#settings;
    const own = key === undefined ? [] : [this.#quota(key, perKey)];
    const needsWhole = key === undefined || rate.length > 0 || concurrency !== undefined;
    this.#lines.set(
      key,
      (line = { quotas: needsWhole ? [...own, this.#whole] : own, waiters: new Set(), isAside: false }),
    );
    return line;
  }

  #forgetIdleKeys(): void {
    const now = this.#clock.now();
    if (now - this.#sweptAt < IDLE_KEY / 4) return;
    this.#sweptAt = now;
    for (const [key, { quotas }] of this.#lines) if (quotas[0]!.usedAt < now - IDLE_KEY) this.#lines.delete(key);
  }

  /** The name and the key may be secrets, so the store gets their digest. */
  #quota(key: string | undefined, limits: Limits): Quota {
    const { name, hasProvider = false } = this.#settings;
    const digest = createHash('sha256').update(JSON.stringify([name, key]));
    const quota: Quota = new Quota({
      records: this.#records,
      clock: this.#clock,
      key: `quota/${digest.digest('hex').slice(0, 32)}`,
      limits,
      provider: hasProvider ? { outerPace: pacedOf(this.#settings, true) } : undefined,
      onSettled: (failure) => {
        if (failure) this.#fail(quota, failure.error);
        else if (this.#active.size > FEW_QUOTAS) this.#planRound(0);
        else this.#round();
      },
    });
    return quota;
  }

  /** A keyed call is judged by its key's quota alone, so a refusal pauses only that key. */
  #charge({ quotas }: Line, now: number, cost: number): Charge {
    const charges = quotas.map((quota) => (this.#active.add(quota), quota.charge(now, cost)));
    const hasCap = this.#settings.concurrency !== undefined || this.#settings.perKey?.concurrency !== undefined;
    return {
      sent: () => charges.forEach((charge) => charge.sent()),
      judge: (reply) => {
        const verdict = charges[0]!.judge(reply);
        if (verdict.pause > 0) this.#round();
        return verdict;
      },
      release: () => {
        for (const charge of charges) charge.release();
        // The provider's reply may have brought the next attempt forward.
        if (this.#turns.size > 0 && hasCap) this.#round();
        else if (this.#turns.size > 0) this.#planRound(0);
      },
    };
  }

  #leave(line: Line, waiter: Waiter): void {
    if (!line.waiters.delete(waiter)) return;
    if (line.waiters.size === 0) this.#turns.delete(line);
    for (const { waiting } of askedBy(line)) {
      waiting.cost -= waiter.cost;
      if (--waiting.count === 0) waiting.largest = 0;
    }
  }

  #setAside(line: Line, isAside: boolean): void {
    if (line.isAside === isAside) return;
    line.isAside = isAside;
    const own = line.quotas[0]!.waiting;
    const { waiting } = this.#whole;
    waiting.count += isAside ? -own.count : own.count;
    waiting.cost += isAside ? -own.cost : own.cost;
    waiting.largest = waiting.count === 0 ? 0 : Math.max(waiting.largest, own.largest);
    this.#active.add(this.#whole);
  }

  #fail(quota: Quota, error: unknown): void {
    for (const line of this.#turns) {
      for (const waiter of line.quotas.includes(quota) ? line.waiters : []) {
        this.#leave(line, waiter);
        waiter.reject(error);
      }
    }
    this.#planRound(0);
  }

  #round(): void {
    if (this.#isClosed) return;
    const now = this.#clock.now();
    for (const line of this.#turns) if (line.quotas.length > 1) this.#setAside(line, line.quotas[0]!.isFarOff(now));
    let next = Infinity;
    // A line that is served goes to the back, where this loop meets it again.
    for (const line of this.#turns) {
      const [waiter] = line.waiters;
      if (line.isAside) next = Math.min(next, now + LOOK_AT_ASIDE);
      const dues = line.quotas.map((quota) => quota.due(now, waiter!.cost));
      const due = Math.max(...dues);
      if (due > now) {
        next = Math.min(next, due);
        // It keeps its turn at the whole quota, or cheap calls would pass a costly one for ever.
        if (dues[0]! <= now) break;
        continue;
      }
      const grant = this.#charge(line, now, waiter!.cost);
      this.#leave(line, waiter!);
      if (this.#turns.delete(line)) this.#turns.add(line);
      waiter!.resolve(grant);
    }
    for (const quota of this.#active) {
      next = Math.min(next, quota.tend(now));
      if (quota.usedAt < Infinity) this.#active.delete(quota);
    }
    this.#planRound(next);
  }

  #planRound(at: number): void {
    if (this.#isClosed || at >= (this.#next?.at ?? Infinity)) return;
    this.#next?.cancel();
    const round = async (): Promise<void> => {
      this.#next = undefined;
      this.#round();
    };
    const wait = at - this.#clock.now();
    // bottleneck knows only real time.
    const cancel =
      this.#clock !== steadySystemClock
        ? this.#clock.setTimer(Math.max(1, Math.ceil(wait)), () => void round())
        : this.#clock.setTimer(wait - ROUND, () => {
            this.#next = { at: -Infinity, cancel() {} };
            void this.#rounds.schedule(round);
          });
    this.#next = { at, cancel };
  }
}

function askedBy({ quotas, isAside }: Line): Quota[] {
  return isAside ? quotas.slice(0, 1) : quotas;
}
