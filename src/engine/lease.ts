import { sleep, systemClock } from '../core/clock.ts';
import { RunningElsewhereError } from '../core/errors.ts';
import type { Fence, Holding, Lanes } from '../core/store.ts';
import { type Holder, isAlive, thisProcess } from './holder.ts';

export const LEASE_TIME = 15_000;
const RENEW_EVERY = 3000;
const LOOK_EVERY = 100;

export interface LeaseHooks {
  /** Another process has taken the lease. */
  onLost: (error: RunningElsewhereError) => void;
}

/** A lease that renews itself. It is lost only when another takes it, so a blocked event loop alone doesn't end it. */
export class Lease implements Fence {
  readonly name: string;
  /** Whether it was taken from a process that had stalled, and may be alive. */
  readonly wasTakenOver: boolean;
  readonly #lanes: Lanes;
  readonly #timer: NodeJS.Timeout;
  #token: number;

  private constructor(
    lanes: Lanes,
    name: string,
    token: number,
    { onLost }: LeaseHooks,
    wasTakenOver: boolean = false,
  ) {
    this.wasTakenOver = wasTakenOver;
    this.#lanes = lanes;
    this.name = name;
    this.#token = token;
    // A lease must not keep alive a process whose flow can never go on.
    this.#timer = setInterval(() => void this.#renew(onLost), RENEW_EVERY).unref();
  }

  /** Takes a lease whose holder is gone. One that can't be asked is watched, until it renews or its time runs out. */
  static async take(
    lanes: Lanes,
    name: string,
    hooks: LeaseHooks & { onWait(holder: string): void; signal: AbortSignal },
  ): Promise<Lease> {
    let watched: Holding | undefined;
    for (;;) {
      const holding = await lanes.holding(name);
      const alive = holding && isHolderAlive(holding);
      if (!holding || alive === false) {
        const token = await acquire(lanes, name, holding?.token);
        if (token !== undefined)
          return new Lease(lanes, name, token, hooks, holding && isAlive(holderOf(holding)) !== false);
      } else if (alive || (watched && watched.expiresAt !== holding.expiresAt)) {
        throw new RunningElsewhereError(`it is already running, in ${describeHolder(holding)}`);
      } else {
        if (!watched) hooks.onWait(describeHolder(holding));
        watched = holding;
        await sleep(systemClock, LOOK_EVERY, hooks.signal);
      }
    }
  }

  /** Takes a lease from whoever has it. Only the owner of the execution may do so, for the execution's lanes. */
  static async seize(lanes: Lanes, name: string, hooks: LeaseHooks): Promise<Lease> {
    const token = await acquire(lanes, name, (await lanes.holding(name))?.token);
    if (token === undefined) throw takenOver();
    return new Lease(lanes, name, token, hooks);
  }

  get token(): number {
    return this.#token;
  }

  /** Takes a new token, so that nothing which was started under the old one can still commit. */
  async retake(): Promise<void> {
    const token = await acquire(this.#lanes, this.name, this.#token);
    if (token === undefined) throw takenOver();
    this.#token = token;
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    // A lease that can't be released expires.
    await this.#lanes.release(this).catch(() => {});
  }

  async #renew(onLost: LeaseHooks['onLost']): Promise<void> {
    const { name, token } = this;
    // A store that is down is reported by the commits that need it.
    const kept = await this.#lanes.renew({ name, token }, LEASE_TIME).catch(() => true);
    if (!kept && token === this.#token) onLost(takenOver());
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

function acquire(lanes: Lanes, name: string, replacing: number | undefined): Promise<number | undefined> {
  return lanes.acquire(name, JSON.stringify(thisProcess()), LEASE_TIME, replacing);
}

function takenOver(): RunningElsewhereError {
  return new RunningElsewhereError('another process has taken this job over');
}
