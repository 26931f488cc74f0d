import { randomUUID } from 'node:crypto';
import { sleep, systemClock } from '../core/clock.ts';
import { RunningElsewhereError, takenOver } from '../core/errors.ts';
import type { Fence, Holding, Lanes } from '../core/store.ts';
import { describeProcess, type Holder, isAlive, thisProcess } from './holder.ts';
import { Rounds } from './rounds.ts';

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
  /** One query renews all on a store. A store that is down is reported by the commits that need it. */
  static readonly #renewals = new Rounds<Lanes, Lease>(RENEW_EVERY, async (lanes, leases) => {
    const fences = leases.map(({ name, token }) => ({ name, token }));
    if (!(await lanes.renew(fences, LEASE_TIME))) await Promise.all(leases.map((lease) => lease.#reportIfLost()));
  });

  readonly name: string;
  readonly #lanes: Lanes;
  readonly #onLost: (error: RunningElsewhereError) => void;
  /** Unique, so that a token whose reply was lost is still known to be this lease's. */
  readonly #holder = JSON.stringify({ lease: randomUUID(), ...thisProcess() });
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
    // Most are free, so who has it is asked only after a first try.
    for (let holding: Holding | undefined; ; holding = await this.#lanes.holding(this.name)) {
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
    Lease.#renewals.leave(this.#lanes, this);
    if (this.#token === undefined) return;
    // A lease that can't be released expires.
    await this.#lanes.release(this).catch(() => unreleased.set(this.name, this.#holder));
  }

  async #acquire(replacing: Holding | undefined): Promise<boolean> {
    const token = await this.#lanes.acquire(this.name, this.#holder, LEASE_TIME, replacing?.token);
    if (token === undefined) return false;
    this.#token = token;
    unreleased.delete(this.name);
    Lease.#renewals.join(this.#lanes, this);
    return true;
  }

  async #ownHolding(): Promise<Holding> {
    const holding = await this.#lanes.holding(this.name);
    if (holding?.holder !== this.#holder) throw takenOver();
    return holding;
  }

  async #reportIfLost(): Promise<void> {
    try {
      // A newer token may be this lease's own.
      await this.#ownHolding();
    } catch (error) {
      if (error instanceof RunningElsewhereError && !this.#isReleased) this.#onLost(error);
    }
  }
}

/** False also when the lease has expired, and undefined if its holder is on another host. */
export function isHolderAlive(holding: Holding): boolean | undefined {
  return !holding.expired && isAlive(holderOf(holding));
}

export function holderOf({ holder }: Holding): Holder {
  return JSON.parse(holder) as Holder;
}

function describeHolder(holding: Holding): string {
  return describeProcess(holderOf(holding));
}
