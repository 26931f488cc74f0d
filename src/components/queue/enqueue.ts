import { finalize, firstValueFrom, pipe } from 'rxjs';
import type { Chunk } from '../../core/chunk.ts';
import { abortable } from '../../core/clock.ts';
import type { Component } from '../../core/component.ts';
import { inOrder } from '../../core/in-order.ts';
import { countMessages } from '../../core/origin.ts';
import { slice, storable } from '../shelf.ts';
import { batchKey, type QueueLink, TAIL, type Tail } from './queue-link.ts';

const BATCH_SIZE = 1000;

/** Moves each chunk into the queue's state. A queue with any room admits a whole chunk. */
export function enqueue(link: QueueLink): Component {
  return {
    kind: 'queue',
    name: link.name,
    holds: true,
    operator(context) {
      /** Ahead of the link's while chunks are on their way to the commit. */
      let tail: Tail | undefined;
      const room = (): number => Math.max(0, link.capacity - ((tail ?? link.tail).count - link.head.count));
      const following = link.changed.subscribe(() => context.roomChanged());
      context.limitIntake(room);

      async function append(chunk: Chunk): Promise<Chunk> {
        const { ledger } = chunk;
        if (!tail) await link.load(context.state);
        tail ??= link.tail;
        const entries = storable(context, chunk);
        const count = countMessages(entries.origins);
        while (count > 0 && room() === 0) await abortable(firstValueFrom(link.changed), context.stopping);

        let { batch } = tail;
        for (let start = 0; start < entries.values.length; start += BATCH_SIZE) {
          context.state.set(ledger, batchKey(batch++), slice(entries, start, start + BATCH_SIZE));
        }
        if (batch > tail.batch) context.state.set(ledger, TAIL, (tail = { batch, count: tail.count + count }));
        ledger.countsOf(context.id).held += count;

        const appended = tail;
        ledger.onCommit.push(() => {
          link.tail = appended;
          link.ending = ledger.ending;
          link.changed.next();
        });
        return { values: [], origins: [], ledger };
      }

      return pipe(
        inOrder(context, append),
        finalize(() => following.unsubscribe()),
      );
    },
  };
}
