// The entry of a stage's worker thread. It builds the flow again, finds the stage, and answers batches of calls.
import { parentPort, workerData } from 'node:worker_threads';
import type { Logger } from 'pino';
import { trackCalls } from '../core/call-scope.ts';
import { FatalError, InterruptedError, messageOf, RefusedError } from '../core/errors.ts';
import { maskError, type PackedError, packError } from '../core/packed-error.ts';
import type { FromThread, PackedCall, StageWork, ThreadData, ToThread } from '../core/stage-work.ts';
import { takeSamples } from '../telemetry/user-metrics.ts';
import { AwayCall } from './away-call.ts';
import { findWork } from './find-work.ts';
import { threadLogger } from './thread-logger.ts';

const { stageAddress: address, logLevel } = workerData as ThreadData;
const port = parentPort!;
const send = (message: FromThread): void => port.postMessage(message);

let logger: Logger | undefined;

class ThreadCall extends AwayCall {
  #controller: AbortController | undefined;

  get log(): Logger {
    return (logger ??= threadLogger(logLevel, (log) => send({ log }))).child({ place: this.headers.place });
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** A quota of each thread's own would flood the provider. */
  get shared(): never {
    throw new FatalError(
      "an API client or a limiter can't be used on a thread, where it would not share its quota. Make the call in a stage without threads",
    );
  }

  abort(): void {
    (this.#controller ??= new AbortController()).abort(new InterruptedError('the call is no longer waited for'));
  }
}

function serve(work: StageWork): void {
  let running: ThreadCall | undefined;
  let batches = Promise.resolve();

  async function answer(batch: PackedCall[]): Promise<void> {
    const startedAt = performance.now();
    const results: (string | PackedError)[] = [];
    for (const call of batch) {
      running = new ThreadCall(address.stage, call);
      const result = await running.answer(work);
      results.push(typeof result === 'string' ? result : maskError(result));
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
  send({
    cannotStart: maskError(packError(new Failure(`${address.stage} can't run on threads: ${messageOf(error)}`))),
  });
});
