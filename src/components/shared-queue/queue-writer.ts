import type { Chunk } from '../../core/chunk.ts';
import { sleep } from '../../core/clock.ts';
import type { Component, StageContext } from '../../core/component.ts';
import { OutageError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import { QueueInlet, type SharedQueueSettings } from '../../core/queue-inlet.ts';
import { storable } from '../storable.ts';

/** For this long a full queue is ordinary backpressure. After that it is reported, and counts as an outage. */
const PATIENCE = 5000;

/** The last stage of a lane that writes to a shared queue. A queue with any room admits a whole chunk. */
export function queueWriter(settings: SharedQueueSettings): Component {
  return {
    kind: 'sharedQueue',
    operator(context) {
      const inlet = new QueueInlet(settings, context.shared.state);
      context.limitIntake(() => Math.ceil(settings.capacity / 2));
      return inOrder(context, async (chunk): Promise<Chunk> => {
        const { ledger } = chunk;
        const { values, origins } = storable(context, chunk);
        if (values.length > 0) await waitForRoom(context, inlet, settings);
        for (const [key, value] of inlet.add(values)) ledger.changes.set(key, value);
        ledger.onCommit.push(() => inlet.settled(values.length));
        return { values, origins, ledger };
      });
    },
  };
}

async function waitForRoom(context: StageContext, inlet: QueueInlet, settings: SharedQueueSettings): Promise<void> {
  const { clock, stopping } = context;
  const since = clock.now();
  while ((await inlet.room()) === 0) {
    const waited = clock.now() - since;
    if (waited < PATIENCE) {
      await sleep(clock, 2 + waited / 10, stopping);
    } else {
      const full = `the shared queue '${settings.name}' is full (capacity: ${settings.capacity}), and its reader is making no room`;
      await context.waitOutOutage(new OutageError(full), since, 3);
    }
  }
}
