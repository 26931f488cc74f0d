import { OutageError } from 'millrace';
import { formatDuration } from 'millrace/kit';

/** Longer than the election of a quorum queue's leader. */
export const ANSWER_WITHIN = 10_000;

/** A quorum queue that has no leader can be declared, but then takes no consumer, confirms nothing, and counts itself empty. */
export class SilentQueueError extends OutageError {
  constructor(queue: string) {
    super(`the queue '${queue}' has not answered for ${formatDuration(ANSWER_WITHIN)}. It may have no leader`);
  }
}

/** For work that the queue itself must answer. */
export function answered<T>(queue: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new SilentQueueError(queue)), ANSWER_WITHIN);
    work.finally(() => clearTimeout(timer)).then(resolve, reject);
  });
}
