import type { Settled } from 'millrace';
import { kindOf } from 'millrace/kit';
import PQueue from 'p-queue';
import { closerOf } from '../closer.ts';

/** Each report costs a commit in the store. After a crash, what was sent since the last one is sent again. */
const REPORT_EVERY = 100;

/** Sends several at once, and reports in order how far it has got. An error that is no bad record ends it. */
export async function* sendInOrder<Item extends { count: number }>(
  items: Item[],
  concurrency: number,
  outer: AbortSignal,
  send: (item: Item, signal: AbortSignal) => Promise<unknown>,
): AsyncGenerator<Settled> {
  outer.throwIfAborted();
  const ended = closerOf(outer);
  const queue = new PQueue({ concurrency });
  const outcomes = items.map((item) =>
    queue.add(() =>
      send(item, ended.signal).then(
        () => undefined,
        (error: unknown) => {
          // It may end the flow, and then no later one should have overtaken it. All earlier ones have started.
          queue.pause();
          return { error };
        },
      ),
    ),
  );
  try {
    let taken = 0;
    let reportedAt = performance.now();
    for (const [index, { count }] of items.entries()) {
      const failure = await outcomes[index];
      if (!failure) taken += count;
      const isDue = failure || index === items.length - 1 || performance.now() - reportedAt >= REPORT_EVERY;
      if (taken > 0 && isDue) {
        yield { count: taken };
        taken = 0;
        reportedAt = performance.now();
      }
      if (!failure) continue;
      if (kindOf(failure.error) !== 'record') throw failure.error;
      yield { count, refusal: failure };
      queue.start();
    }
  } finally {
    queue.clear();
    ended.abort();
  }
}
