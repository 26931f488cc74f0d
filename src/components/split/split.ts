import { concatMap, finalize, pipe } from 'rxjs';
import type { Source } from '../../core/channel.ts';
import type { Chunk } from '../../core/chunk.ts';
import type { Component } from '../../core/component.ts';
import { inOrder } from '../../core/in-order.ts';
import { option } from '../../core/options.ts';
import { Caller, type MessageFunction } from '../caller.ts';
import { type ConcurrentOptions, concurrentOptions, type QueueSettings } from '../map-messages.ts';
import { Splitter } from './splitter.ts';

export type Parts<T> = ((Iterable<T> | AsyncIterable<T>) & object) | Source<T>;

export function split<In, Out>(
  fn: MessageFunction<In, Parts<Out>>,
  options: ConcurrentOptions | undefined,
  { consumers }: QueueSettings,
): Component<In, Out> {
  option.function(fn, 'the first argument of split()');
  const { name, concurrency, ...settings } = option.object(concurrentOptions)(options, 'split()');
  const slots = concurrency === undefined ? consumers : concurrency > 1 ? { count: concurrency } : undefined;
  return {
    kind: 'split',
    name,
    nesting: 1,
    holds: true,
    calls: true,
    operator(context) {
      const splitter = new Splitter<In, Out>(context, new Caller(context, fn, { ...settings, consumers }), slots);
      context.holdInput(() => splitter.hasBacklog && !splitter.wantsMore);
      return pipe(
        concatMap((chunk: Chunk<In>) => splitter.expect(chunk)),
        inOrder(
          context,
          (chunk) => splitter.handle(chunk),
          () => splitter.wantsMore,
        ),
        finalize(() => splitter.close()),
      );
    },
  };
}
