import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { digestOfCode } from '../../core/remote-chunk.ts';
import { isRemoteWorkers, type RemoteWorkers } from '../../core/remote.ts';
import type { StageWork } from '../../core/stage-work.ts';
import type { MessageFunction } from '../caller.ts';
import { mustStay, type Placement, threaded, workOf } from '../threads/threaded.ts';
import { RemotePool } from './remote-pool.ts';

interface PlaceOptions {
  remote: RemoteWorkers | undefined;
  threads: number | undefined;
  concurrency: number | undefined;
  timeout: number | undefined;
}

export const remoteOption = option.optional(
  option.define('workers, such as amqp(url).workers()', (value) => (isRemoteWorkers(value) ? value : undefined)),
);

/** Says where a stage's function runs: in place, on threads, or on remote workers. */
export function placed<In, Result>(
  kind: string,
  fn: MessageFunction<In, Result>,
  options: PlaceOptions,
  portable?: (result: Result) => unknown,
): Placement<In, Result> {
  const { remote: workers, threads, concurrency = 1, timeout } = options;
  if (!workers) return threaded(kind, fn, options, portable);
  if (threads !== undefined)
    throw new RefusedError(`${kind}() takes remote or threads, not both. To use more cores, start more workers`);
  const remote = { workers, concurrency, timeout, digest: digestOfCode(String(fn)) };
  const work: StageWork = { ...workOf(`${kind}() has remote workers`, fn, portable), remote };
  return { work, executorIn: (context) => (mustStay(context) ? { fn } : new RemotePool(context, work, remote)) };
}
