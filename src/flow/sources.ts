import type { Source } from '../core/channel.ts';
import type { Duration } from '../core/duration.ts';
import { option } from '../core/options.ts';
import { isSource } from '../core/page.ts';
import { retryOption, type RetryOptions } from '../core/retry.ts';
import { skipOption, type SkipOptions } from '../core/skip.ts';
import { chunkOption, type ChunkOptions, togetherOption, type TogetherOptions } from './chunk-option.ts';
import { Draft } from './draft.ts';
import { Flow } from './flow.ts';
import { type Partitions, partitionsOption } from './partitions-option.ts';

export interface ReadOptions<T = unknown> {
  /** The source's id in counts and state. Default `read`, and in a flow with several `read-2` and so on. */
  name?: string;
  /** A fixed number of records for each commit. By default slow flows commit often, and bulk loads commit big. */
  chunk?: number | ChunkOptions<T>;
  /** Which bad records may become dead letters, and how many. Without it, the first fails the job. */
  skip?: SkipOptions | readonly SkipOptions[];
  /** Reads again from the last commit when the source fails. An outage is waited out without this. */
  retry?: RetryOptions;
  /** Runs the flow in several parts at once, on threads. */
  partitions?: Partitions<T>;
}

export interface PollOptions<T = unknown> extends Pick<ReadOptions, 'name' | 'retry'> {
  /** Keeps related records in one commit. */
  chunk?: TogetherOptions<T>;
  /** How long to wait when the source has nothing new. Default `1s`. */
  every?: Duration;
  /** The most records in one read. Default 1,000. */
  pageSize?: number;
  /** How many dead letters one `--drain` run may make and still succeed. Default 0. */
  skip?: { limit: number };
  /** How many failures in a row, at one stage, pause the flow as unhealthy. Default 50. */
  pauseAfter?: number;
}

const name = option.optional(option.name);

const readOptions = option.object({
  chunk: chunkOption,
  skip: skipOption,
  retry: retryOption,
  name,
  partitions: partitionsOption,
});

const pollOptions = option.object({
  every: option.withDefault(option.positiveDuration, '1s'),
  pageSize: option.withDefault(option.wholeNumber(1), 1000),
  skip: option.withDefault(option.object({ limit: option.wholeNumber(0) }), { limit: 0 }),
  chunk: togetherOption,
  retry: retryOption,
  pauseAfter: option.withDefault(option.wholeNumber(1), 50),
  name,
});

const sourceOption = option.define('a source, such as csv(path) or sql(url).table(name)', (value) =>
  isSource(value) ? value : undefined,
);

/** Starts a flow that reads its source once, to the end. */
export function read<T, Position>(source: Source<T, Position>, options?: ReadOptions<NoInfer<T>>): Flow<T> {
  const { skip: skipRules, chunk, ...settings } = readOptions(options, 'read()');
  return new Flow(
    Draft.reading({
      source: sourceOption(source, 'the first argument of read()'),
      skipLimit: 0,
      skipRules,
      ...chunk,
      ...settings,
    }),
  );
}

/** Starts a flow that never ends. It reads pages back to back until nothing is new, waits, and reads again. */
export function poll<T, Position>(source: Source<T, Position>, options?: PollOptions<NoInfer<T>>): Flow<T> {
  const { skip: skipping, name: id, chunk: together, retry, ...polling } = pollOptions(options, 'poll()');
  return new Flow(
    Draft.reading({
      source: sourceOption(source, 'the first argument of poll()'),
      skipLimit: skipping.limit,
      skipRules: [],
      together,
      retry,
      name: id,
      polling,
    }),
  );
}
