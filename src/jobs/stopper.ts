import { setMaxListeners } from 'node:events';
import { systemClock } from '../core/clock.ts';
import { InterruptedError } from '../core/errors.ts';
import { follow } from '../core/follow.ts';
import { option } from '../core/options.ts';

export const DEFAULT_GRACE = 20_000;

export const graceOption = option.withDefault(option.duration, DEFAULT_GRACE);

/** A stop in two steps: reading ends at once, and what is in flight is given up when the grace period is over. */
export class Stopper {
  readonly #stop = new AbortController();
  readonly #abort = new AbortController();
  #cancelTimer: (() => void) | undefined;
  #isOver = false;
  readonly #unfollow: (() => void)[];

  /** One with a parent also follows that. */
  constructor(parent?: Pick<Stopper, 'stopping' | 'signal'>) {
    // Any number of tasks, threads and partitions may wait on them.
    setMaxListeners(Infinity, this.stopping, this.signal);
    this.#unfollow = parent ? [follow(parent.stopping, this.#stop), follow(parent.signal, this.#abort)] : [];
  }

  get stopping(): AbortSignal {
    return this.#stop.signal;
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** A later call can only end the grace period at once. */
  stop(grace: number): void {
    if (this.#isOver) return;
    const reason = new InterruptedError('the job was stopped');
    this.#stop.abort(reason);
    if (grace === 0) this.#abort.abort(reason);
    else this.#cancelTimer ??= systemClock.setTimer(grace, () => this.#abort.abort(reason));
  }

  dispose(): void {
    this.#isOver = true;
    this.#cancelTimer?.();
    for (const unfollow of this.#unfollow) unfollow();
  }
}
