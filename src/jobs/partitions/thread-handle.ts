import type { Worker } from 'node:worker_threads';
import { FatalError, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import { unpackError } from '../../core/packed-error.ts';
import { keptSecrets } from '../../core/secrets.ts';
import type { FlowAddress } from '../../core/stage-work.ts';
import { startThread } from '../../core/start-thread.ts';
import { BadRecordError } from '../../engine/failure-policy.ts';
import { ThreadTelemetry } from '../../telemetry/threads.ts';
import type { Unit } from '../plan/run-flow.ts';
import type { PartitionEnd, PartitionHost } from './run-partition.ts';
import { StoreServer } from './store-calls.ts';
import type { FromPartitionThread, PartitionThreadData, ToPartitionThread } from './thread-messages.ts';

/** How long a thread has to give up its work. One that is stuck in a loop hears nothing, and is then ended. */
const LAST_CHANCE = 1000;

/** The flow can be built only where it was first built. */
export class NotOnThreadError extends RefusedError {}

/** A thread that runs partitions, as its parent sees it. It stops when the host does. */
export class ThreadHandle {
  readonly #host: PartitionHost;
  readonly #worker: Worker;
  readonly #server: StoreServer;
  readonly #telemetry = new ThreadTelemetry();
  readonly #exited: Promise<void>;
  #running: { resolve(end: PartitionEnd): void; reject(error: unknown): void } | undefined;
  #death: unknown;
  #deadline: NodeJS.Timeout | undefined;

  constructor(host: PartitionHost, step: Unit, address: FlowAddress) {
    const { job, shownAs, drain, grace, store, log, outages } = host;
    const workerData: PartitionThreadData = {
      stageAddress: address,
      step,
      settings: { job, drain, grace, ...(shownAs && { shownAs }) },
      store: { location: store.location, durable: store.durable },
      outageLimit: outages.limit,
      logLevel: log.level,
      secrets: keptSecrets(),
    };
    this.#host = host;
    this.#server = new StoreServer(store);
    const { worker, exited } = startThread('partition-thread.js', workerData);
    this.#worker = worker.on('message', (message: FromPartitionThread) => this.#hear(message));
    this.#exited = exited.then((cause) => this.#onExit(cause));
    host.stopping.addEventListener('abort', this.#onStop);
    host.signal.addEventListener('abort', this.#onAbort);
  }

  get isAlive(): boolean {
    return this.#death === undefined;
  }

  /** As `runPartition`. */
  run(index: number): Promise<PartitionEnd> {
    return new Promise((resolve, reject) => {
      this.#host.stopping.throwIfAborted();
      if (!this.isAlive) throw this.#death;
      this.#running = { resolve, reject };
      this.#send({ run: index });
    });
  }

  async end(): Promise<void> {
    await this.#worker.terminate();
    await this.#exited;
  }

  #hear(message: FromPartitionThread): void {
    if ('call' in message) void this.#server.answer(message.call).then((reply) => this.#send({ reply }));
    else if ('log' in message) this.#host.log[message.log.level](message.log.fields, message.log.text);
    else if ('telemetry' in message) this.#telemetry.hear(message.telemetry);
    else if ('ended' in message) this.#running?.resolve(message.ended);
    else if ('failed' in message)
      this.#running?.reject(unpackError(message.failed, [BadRecordError, RunningElsewhereError]));
    else {
      const error = unpackError(message.cannotBuild, []);
      this.#running?.reject(error instanceof RefusedError ? new NotOnThreadError(error.message) : error);
    }
  }

  async #onExit(cause: string): Promise<void> {
    const { stopping, signal } = this.#host;
    clearTimeout(this.#deadline);
    stopping.removeEventListener('abort', this.#onStop);
    signal.removeEventListener('abort', this.#onAbort);
    this.#death = signal.aborted ? signal.reason : new FatalError(`its thread has died: ${cause}. Run again to resume`);
    this.#telemetry.close();
    await this.#server.close();
    this.#running?.reject(this.#death);
  }

  readonly #onStop = (): void => this.#send('stop');

  readonly #onAbort = (): void => {
    this.#send('abort');
    this.#deadline = setTimeout(() => void this.#worker.terminate(), LAST_CHANCE);
  };

  #send(message: ToPartitionThread): void {
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- A worker has no origin.
    this.#worker.postMessage(message);
  }
}
