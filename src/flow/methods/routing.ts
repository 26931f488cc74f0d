import type { MessageFunction } from '../../components/caller.ts';
import type { FailedMessage } from '../../components/fan-out/on-error.ts';
import type { RouteKey } from '../../components/fan-out/route.ts';
import { queue, type QueueOptions } from '../../components/queue/queue.ts';
import type { StoreSink } from '../../components/results.ts';
import type { Sink } from '../../core/channel.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { AfterRoute, BranchesByField, BranchesByKey, Exactly, SubFlow } from '../branches.ts';
import type { Draft } from '../draft.ts';
import { type FanOutOptions, FanOuts, type RouteOptions } from '../fan-outs.ts';
import type { Flow } from '../flow.ts';
import { Ordering } from './ordering.ts';

export class Routing<T, Open extends unknown[]> extends Ordering<T, Open> {
  /** Keeps messages in the store, so that the stages behind it work at their own pace. */
  queue(name: string, options?: QueueOptions<T>): Flow<T, Open> {
    return this.next(this.draft.addQueue(queue(name, options)));
  }

  /** Sends each message to the branch that a field or a function names, or else to `otherwise`. */
  route<Field extends keyof T & string, Branches extends BranchesByField<T, Open, Field>>(
    field: Field,
    branches: Branches & NoInfer<Exactly<Branches, T[Field]>>,
    options?: RouteOptions,
  ): AfterRoute<Branches, Open>;
  route<Key extends RouteKey, Branches extends BranchesByKey<T, Open, Key>>(
    by: MessageFunction<T, Key>,
    branches: Branches & NoInfer<Exactly<Branches, Key>>,
    options?: RouteOptions,
  ): AfterRoute<Branches, Open>;
  route(by: MessageFunction<T, unknown> | string, branches: unknown, options?: RouteOptions): unknown {
    return this.#fanOuts.route(by, branches, options);
  }

  /** Ends the flow in several sinks or sub-flows, each of which gets every message. */
  multicast(branches: Record<string, SubFlow<T, Open>>, options?: FanOutOptions): FlowPlan {
    return this.#fanOuts.multicast(branches, options);
  }

  /** Gives a sink or a sub-flow every message, and passes them on too. */
  tap(branch: SubFlow<T, Open>, options?: FanOutOptions): Flow<T, Open> {
    return this.next(this.#fanOuts.tap(branch, options));
  }

  /** Gives a sink or a sub-flow the messages that the stage before has failed on, which are then no bad records. */
  onError<Given>(
    this: Flow<T, Open> & { readonly given?: [Given] },
    branch: SubFlow<FailedMessage<NoInfer<Given>>>,
    options?: FanOutOptions,
  ): Flow<T, Open> {
    return this.next(this.#fanOuts.onError(branch, options));
  }

  /** Lets the state of a stage, source or sink that has left the flow be deleted, where that holds no messages. */
  discardState(id: string): Flow<T, Open> {
    return this.next(this.draft.discarding(id));
  }

  /** Ends the flow. */
  write<Receipt>(sink: Sink<T, Receipt> | StoreSink<T>): FlowPlan {
    return this.draft.finish(sink);
  }

  get #fanOuts(): FanOuts {
    return new FanOuts(this.draft, {
      flowOf: (draft: Draft) => this.next(draft),
      draftOf: (flow) => (flow instanceof Routing ? flow.draft : undefined),
    });
  }
}
