import { decode } from '../core/codec.ts';
import { type ErrorClass, unpackError } from '../core/packed-error.ts';
import type { Answers, PackedCall, StageWork } from '../core/stage-work.ts';
import type { Call } from './call.ts';
import { ValidationError } from './validation-error.ts';

/** A batch has about this many bytes at most, in and out. */
const MAX_BYTES = 1024 * 1024;

/** A call that is carried out on a thread or by a remote worker. */
export interface Task {
  text: string;
  call: Call;
  /** How many threads or workers have died with it. */
  deaths: number;
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
}

export function packCalls(batch: readonly Task[]): PackedCall[] {
  return batch.map(({ text, call }) => ({ text, attempt: call.attempt, headers: call.headers }));
}

/** How many of the first `most` tasks fit in a batch. */
export function countFitting(tasks: readonly Task[], most: number): number {
  let size = 0;
  for (let bytes = 0; size < most && bytes < MAX_BYTES; size++) bytes += tasks[size]!.text.length;
  return size;
}

export async function errorClassesOf(work: StageWork): Promise<ErrorClass[]> {
  return [...((await work.errorClasses?.()) ?? []), ValidationError];
}

/** Gives each task its result. Returns how many such calls would fit in a batch that takes `time`. */
export function settleBatch(
  batch: readonly Task[],
  { results, took }: Answers,
  errorClasses: readonly ErrorClass[],
  time: number,
): number {
  let bytes = 1;
  for (const [index, { resolve, reject, text }] of batch.entries()) {
    const result = results[index]!;
    bytes += text.length + (typeof result === 'string' ? result.length : 0);
    if (typeof result === 'string') resolve(decode(result));
    else reject(unpackError(result, errorClasses));
  }
  return results.length * Math.min(time / took, MAX_BYTES / bytes);
}
