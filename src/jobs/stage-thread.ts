// The entry of a stage's worker thread. It builds the flow again, finds the stage, and answers batches of calls.
import { parentPort, workerData } from 'node:worker_threads';
import type { Logger } from 'pino';
import { type CallScope, callInScope, trackCalls } from '../core/call-scope.ts';
import { decode } from '../core/codec.ts';
import { FatalError, InterruptedError, messageOf, RefusedError } from '../core/errors.ts';
import { type Headers, idempotencyKeyOf, type MessageContext } from '../core/message-context.ts';
import { type PackedError, packError } from '../core/packed-error.ts';
import {
  type FromThread,
  pack,
  type PackedCall,
  type StageWork,
  type ThreadData,
  type ToThread,
} from '../core/stage-work.ts';
import { takeSamples } from '../telemetry/user-metrics.ts';
import { findWork } from './find-work.ts';
import { threadLogger } from './thread-logger.ts';

const { stageAddress: address, logLevel } = workerData as ThreadData;
const port = parentPort!;
const send = (message: FromThread): void => port.postMessage(message);

let logger: Logger | undefined;

class ThreadCall implements MessageContext, CallScope {
  readonly headers: Headers;
  readonly attempt: number;
  readonly dryRun = false;
  #controller: AbortController | undefined;

  constructor({ headers, attempt }: PackedCall) {
    this.headers = headers;
    this.attempt = attempt;
  }

  get log(): Logger {
    return (logger ??= threadLogger(logLevel, (log) => send({ log }))).child({ place: this.headers.place });
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get idempotencyKey(): string {
    return idempotencyKeyOf(address.stage, this.headers.id);
  }

  /** A quota of each thread's own would flood the provider. */
  get shared(): never {
    throw new FatalError(
      "an API client or a limiter can't be used on a thread, where it would not share its quota. Make the call in a stage without threads",
    );
  }

  heldUp<T>(wait: Promise<T>): Promise<T> {
    return wait;
  }

  abort(): void {
    (this.#controller ??= new AbortController()).abort(new InterruptedError('the call is no longer waited for'));
  }
}

function serve({ run }: StageWork): void {
  let running: ThreadCall | undefined;
  let batches = Promise.resolve();

  async function answer(batch: PackedCall[]): Promise<void> {
    const startedAt = performance.now();
    const results: (string | PackedError)[] = [];
    for (const call of batch) {
      try {
        running = new ThreadCall(call);
        results.push(pack(await callInScope(run, decode(call.text), running), 'the result'));
      } catch (error) {
        results.push(packError(error));
      }
    }
    send({ results, took: performance.now() - startedAt, metrics: takeSamples() });
  }

  port.on('message', (message: ToThread) => {
    if (message === 'abort') running?.abort();
    else batches = batches.then(() => answer(message));
  });
  send({ ready: true });
}

// Also a client that is first made inside a call must find that call.
trackCalls();
findWork(address).then(serve, (error: unknown) => {
  const Failure = error instanceof FatalError ? FatalError : RefusedError;
  send({ cannotStart: packError(new Failure(`${address.stage} can't run on threads: ${messageOf(error)}`)) });
});
