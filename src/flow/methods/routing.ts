import { queue, type QueueOptions } from '../../components/queue/queue.ts';
import type { StoreSink } from '../../components/results.ts';
import type { Sink } from '../../core/channel.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { Flow } from '../flow.ts';
import { Ordering } from './ordering.ts';

export class Routing<T, Open extends unknown[]> extends Ordering<T, Open> {
  /** Keeps messages in the store, so that the stages behind it work at their own pace. */
  queue(name: string, options?: QueueOptions): Flow<T, Open> {
    return this.next(this.draft.addQueue(queue(name, options)));
  }

  /** Ends the flow. */
  write<Receipt>(sink: Sink<T, Receipt> | StoreSink<T>): FlowPlan {
    return this.draft.finish(sink);
  }
}
