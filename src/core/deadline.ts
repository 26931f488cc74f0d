import { abortable } from './clock.ts';
import type { StageContext } from './component.ts';
import { formatDuration } from './duration.ts';
import { RecordError } from './errors.ts';

export class TimeoutError extends RecordError {
  override name = 'TimeoutError';

  constructor(timeout: number) {
    super(`it took longer than its timeout of ${formatDuration(timeout)}`);
  }
}

/** A timeout that runs only while a result is awaited and nothing has paused it. */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #stage: Pick<StageContext, 'clock' | 'signal'>;
  readonly #timeout: number;
  #left: number;
  #pauses = 1;
  #stopTimer: (() => void) | undefined;

  constructor(stage: Pick<StageContext, 'clock' | 'signal'>, timeout: number) {
    this.#stage = stage;
    this.#timeout = this.#left = timeout;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  async race<T>(result: PromiseLike<T>): Promise<T> {
    const lane = this.#stage.signal;
    const abort = (): void => this.#controller.abort(lane.reason);
    lane.addEventListener('abort', abort);
    this.resume();
    try {
      return await abortable(result, this.signal);
    } finally {
      this.pause();
      lane.removeEventListener('abort', abort);
    }
  }

  pause(): void {
    if (this.#pauses++ === 0) this.#stopTimer?.();
  }

  resume(): void {
    if (--this.#pauses > 0) return;
    const { clock } = this.#stage;
    const since = clock.now();
    const cancel = clock.setTimer(this.#left, () => this.#controller.abort(new TimeoutError(this.#timeout)));
    this.#stopTimer = () => {
      cancel();
      this.#left -= clock.now() - since;
    };
  }
}
