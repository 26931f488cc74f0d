import type { Worker } from 'node:worker_threads';
import type { FromThread, ThreadData, ToThread } from '../../core/stage-work.ts';
import { startThread } from '../../core/start-thread.ts';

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
    const { worker, exited } = startThread('stage-thread.js', workerData);
    this.#worker = worker.on('message', (message: FromThread) => this.#hasEnded || events.onMessage(message));
    void exited.then((cause) => this.#hasEnded || events.onDeath(cause));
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
