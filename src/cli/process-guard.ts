import type { Logger } from 'pino';
import { FatalError, messageOf } from '../core/errors.ts';
import type { Execution } from '../jobs/execution.ts';
import type { Outcome } from '../jobs/summary.ts';
import { EXIT, exitCodeOf, type StopSignal } from './exit-codes.ts';

/** Ties an execution to its process: signals stop it, and however the process ends, only finished work exits 0. */
export class ProcessGuard {
  readonly #log: Logger;
  #execution: Execution | undefined;
  #signal: StopSignal | undefined;
  #isExiting = false;

  constructor(log: Logger) {
    this.#log = log;
    process.on('SIGINT', () => this.#onSignal('SIGINT'));
    process.on('SIGTERM', () => this.#onSignal('SIGTERM'));
    process.removeAllListeners('warning').on('warning', ({ message }) => log.warn(message));
    process.on('exit', () => {
      if (this.#isExiting) return;
      log.error('the process was ended before the job was. Run it again to resume');
      process.exitCode = EXIT.failed;
    });
  }

  watch(execution: Execution): void {
    this.#execution = execution;
    process.once('beforeExit', () =>
      execution.fail(
        new FatalError('the flow can never go on: a function or channel returned a promise that nothing will settle'),
      ),
    );
    process.on('uncaughtException', (error) =>
      execution.fail(
        new Error(`an error was thrown outside the flow's functions: ${messageOf(error)}`, { cause: error }),
      ),
    );
  }

  /** Exits at once: timers or sockets that a user's function left open must not keep a finished job running. */
  exit(outcome: Outcome): never {
    this.#isExiting = true;
    process.exit(exitCodeOf(outcome, this.#signal));
  }

  #onSignal(signal: StopSignal): void {
    const isFirst = this.#signal === undefined;
    this.#signal = signal;
    if (!isFirst || !this.#execution) this.exit('stopped');
    this.#log.info('stopping once the work in flight has committed. A second signal exits at once');
    this.#execution.stop();
  }
}
