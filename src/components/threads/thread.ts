import { Worker } from 'node:worker_threads';
import { messageOf } from '../../core/errors.ts';
import type { FromThread, ThreadData, ToThread } from '../../core/stage-work.ts';

export interface ThreadEvents {
  onMessage(message: FromThread): void;
  /** Not called after `end`. */
  onDeath(cause: string): void;
}

/** A worker thread that has found a stage, or is looking for it. */
export class Thread {
  readonly #worker: Worker;
  #hasEnded = false;

  constructor(workerData: ThreadData, events: ThreadEvents) {
    let failure: string | undefined;
    this.#worker = new Worker(new URL('stage-thread.js', import.meta.url), { workerData, stdout: true })
      .on('message', (message: FromThread) => this.#hasEnded || events.onMessage(message))
      .on('error', (error) => (failure = messageOf(error)))
      .on('exit', (code) => this.#hasEnded || events.onDeath(failure ?? `it exited with code ${code}`));
    // The console may have been led away from stdout, to keep that for a summary.
    this.#worker.stdout.on('data', (text: Buffer) => console.log('%s', String(text).replace(/\n$/, '')));
  }

  send(message: ToThread): void {
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- A worker has no origin.
    this.#worker.postMessage(message);
  }

  end(): void {
    this.#hasEnded = true;
    void this.#worker.terminate();
  }
}
