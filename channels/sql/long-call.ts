import type { ChannelContext } from 'millrace';
import { formatDuration } from 'millrace/kit';

const FIRST_WARNING = 60_000;
const LONGEST_SILENCE = 3_600_000;

/**
 * Keep-alive finds a host that has gone, but a server that is frozen looks like one at work on a long statement. So a call
 * is never cut off, and the log says ever more rarely what is waited for.
 */
export class LongCall {
  readonly #location: string;
  readonly #log: ChannelContext['log'];
  #timer: NodeJS.Timeout;

  constructor(location: string, log: ChannelContext['log']) {
    this.#location = location;
    this.#log = log;
    this.#timer = this.#warnAt(FIRST_WARNING, 0);
  }

  end(): void {
    clearTimeout(this.#timer);
  }

  #warnAt(age: number, now: number): NodeJS.Timeout {
    return setTimeout(() => {
      this.#log.warn(
        `still waiting for the database ${this.#location}, after ${formatDuration(age)}. A statement is slow, or the server has stopped answering`,
      );
      this.#timer = this.#warnAt(age + Math.min(age, LONGEST_SILENCE), age);
    }, age - now).unref();
  }
}
