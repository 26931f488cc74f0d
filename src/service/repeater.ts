import type { Clock } from '../core/clock.ts';

/** Does a piece of work again and again, never twice at once. No wait is long, so a clock that jumps delays nothing. */
export class Repeater {
  readonly #clock: Clock;
  /** Never rejects. Gives the time to wait. */
  readonly #work: () => Promise<number>;
  #cancel: (() => void) | undefined;
  #turn: Promise<void> | undefined;
  #startedAt: number | undefined;
  #isWanted = false;
  #isStopped = false;

  constructor(clock: Clock, work: () => Promise<number>) {
    this.#clock = clock;
    this.#work = work;
  }

  /** How long the present turn has taken. */
  get busyFor(): number {
    return this.#startedAt === undefined ? 0 : performance.now() - this.#startedAt;
  }

  /** Starts a turn now, or else when the present one ends. */
  readonly wake = (): void => {
    if (this.#isStopped) return;
    this.#isWanted = true;
    this.#turn ??= this.#take();
  };

  /** Resolves when the present turn has ended. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancel?.();
    await this.#turn;
  }

  async #take(): Promise<void> {
    this.#cancel?.();
    // A store that answers at once would otherwise keep the event loop from its timers and sockets.
    await new Promise(setImmediate);
    this.#isWanted = false;
    this.#startedAt = performance.now();
    const wait = this.#isStopped ? 0 : await this.#work();
    this.#turn = this.#startedAt = undefined;
    if (this.#isWanted) this.wake();
    else if (!this.#isStopped) this.#cancel = this.#clock.setTimer(wait, this.wake);
  }
}
