import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../core/clock.ts';
import { RunningElsewhereError, takenOver } from '../core/errors.ts';
import type { Fence, Holding, Lanes } from '../core/store.ts';
import { type Holder, isAlive, thisProcess } from './holder.ts';

export const LEASE_TIME = 15_000;
const RENEW_EVERY = 3000;
const LOOK_EVERY = 100;

/** By name, the holders in this process that have ended, but could not tell the store. */
const unreleased = new Map<string, string>();

/**
 * A lease that renews itself. It is lost only when another takes it, so a blocked event loop alone doesn't end it.
 * After an outage each way of taking it may be called again.
 */
export class Lease implements Fence {
  readonly name: string;
  readonly #lanes: Lanes;
  readonly #onLost: (error: RunningElsewhereError) => void;
  /** Unique, so that a token whose reply was lost is still known to be this lease's. */
  readonly #holder = JSON.stringify({ ...thisProcess(), lease: randomUUID() });
  #timer: NodeJS.Timeout | undefined;
  #token: number | undefined;
  #wasTakenOver = false;
  #isReleased = false;

  constructor(lanes: Lanes, name: string, onLost: (error: RunningElsewhereError) => void) {
    this.name = name;
    this.#lanes = lanes;
    this.#onLost = onLost;
  }

  get token(): number {
    return this.#token ?? 0;
  }

  /** Whether it was taken from a process that had stalled, and may be alive. */
  get wasTakenOver(): boolean {
    return this.#wasTakenOver;
  }

  /** Takes it if its holder is gone. One that can't be asked is watched, until it renews or its time runs out. */
  async take(onWait: (holder: string) => void, signal: AbortSignal): Promise<void> {
    let watched: Holding | undefined;
    for (;;) {
      const holding = await this.#lanes.holding(this.name);
      const isOurs = holding && [this.#holder, unreleased.get(this.name)].includes(holding.holder);
      const alive = holding && !isOurs && isHolderAlive(holding);
      if (!holding || alive === false) {
        if (holding && !isOurs) this.#wasTakenOver = isAlive(holderOf(holding)) !== false;
        if (await this.#acquire(holding)) return;
      } else if (alive || (watched && watched.expiresAt !== holding.expiresAt)) {
        throw new RunningElsewhereError(`it is already running, in ${describeHolder(holding)}`);
      } else {
        if (!watched) onWait(describeHolder(holding));
        watched = holding;
        await sleep(systemClock, LOOK_EVERY, signal);
      }
    }
  }

  /** Takes a lane's lease from whoever has it, provided that `owner`, the lease of the execution, is still held. */
  async seize(owner: Lease): Promise<void> {
    for (;;) {
      const holding = await this.#lanes.holding(this.name);
      await owner.#ownHolding();
      if (await this.#acquire(holding)) return;
    }
  }

  /** Takes a new token, so that nothing which was started under the old one can still commit. */
  async retake(): Promise<void> {
    while (!(await this.#acquire(await this.#ownHolding())));
  }

  async release(): Promise<void> {
    this.#isReleased = true;
    clearInterval(this.#timer);
    if (this.#token === undefined) return;
    // A lease that can't be released expires.
    await this.#lanes.release(this).catch(() => unreleased.set(this.name, this.#holder));
  }

  async #acquire(replacing: Holding | undefined): Promise<boolean> {
    const token = await this.#lanes.acquire(this.name, this.#holder, LEASE_TIME, replacing?.token);
    if (token === undefined) return false;
    this.#token = token;
    unreleased.delete(this.name);
    // A lease must not keep alive a process whose flow can never go on.
    this.#timer ??= setInterval(() => void this.#renew(), RENEW_EVERY).unref();
    return true;
  }

  async #ownHolding(): Promise<Holding> {
    const holding = await this.#lanes.holding(this.name);
    if (holding?.holder !== this.#holder) throw takenOver();
    return holding;
  }

  async #renew(): Promise<void> {
    try {
      if (await this.#lanes.renew({ name: this.name, token: this.token }, LEASE_TIME)) return;
      // The newer token may be this lease's own.
      await this.#ownHolding();
    } catch (error) {
      // A store that is down is reported by the commits that need it.
      if (error instanceof RunningElsewhereError && !this.#isReleased) this.#onLost(error);
    }
  }
}

/** False also when the lease has expired, and undefined if its holder is on another host. */
export function isHolderAlive(holding: Holding): boolean | undefined {
  return !holding.expired && isAlive(holderOf(holding));
}

function holderOf({ holder }: Holding): Holder {
  return JSON.parse(holder) as Holder;
}

function describeHolder(holding: Holding): string {
  const { pid, host } = holderOf(holding);
  return `process ${pid} on ${host}`;
}
