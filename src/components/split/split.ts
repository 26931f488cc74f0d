import { concatMap, finalize, pipe } from 'rxjs';
import type { Source } from '../../core/channel.ts';
import type { Chunk } from '../../core/chunk.ts';
import type { Component } from '../../core/component.ts';
import { FatalError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import { option } from '../../core/options.ts';
import { isSource } from '../../core/page.ts';
import { Caller, type MessageFunction } from '../caller.ts';
import { ignoresContext } from '../ignores-context.ts';
import { lotLimits, type QueueSettings, stageOptions, type StageOptions } from '../map-messages.ts';
import { placed } from '../remote/placed.ts';
import { READY_PER_SLOT } from './lookahead.ts';
import { iteratorOf } from './opener.ts';
import { Splitter } from './splitter.ts';

export type Parts<T> = ((Iterable<T> | AsyncIterable<T>) & object) | Source<T>;

/** A thread sends back all of a message's parts at once. */
const MAX_THREAD_PARTS = 100_000;

export function split<In, Out>(
  fn: MessageFunction<In, Parts<Out>>,
  options: StageOptions<In, unknown> | undefined,
  { consumers, maxConsumers }: QueueSettings,
): Component<In, Out> {
  option.function(fn, 'the first argument of split()');
  const { name, maxParked, ...settings } = option.object(stageOptions)(options, 'split()');
  const { concurrency } = settings;
  const { work, executorIn } = placed('split', fn, settings, allParts);
  const lot = lotLimits(maxParked, concurrency ?? maxConsumers, READY_PER_SLOT);
  return {
    kind: 'split',
    name,
    definedBy: fn,
    nesting: 1,
    holds: true,
    calls: true,
    ignoresContext: ignoresContext(fn) && !settings.fallback,
    ...(work && { work }),
    operator(context) {
      const executor = executorIn(context);
      const caller = new Caller(context, executor.fn, { ...settings, consumers, onlyReads: executor.onlyReads });
      const own = { count: concurrency ?? 1 };
      const scaling = executor.width?.subscribe((count) => (own.count = count));
      const slots = own.count > 1 ? own : concurrency === undefined ? consumers : undefined;
      const splitter = new Splitter<In, Out>(context, caller, { slots, lot });
      return pipe(
        concatMap((chunk: Chunk<In>) => splitter.expect(chunk)),
        inOrder(
          context,
          (chunk) => splitter.handle(chunk),
          () => splitter.wantsMore,
        ),
        finalize(() => {
          scaling?.unsubscribe();
          splitter.close();
          executor.close?.();
        }),
      );
    },
  };
}

async function allParts(parts: unknown): Promise<unknown[]> {
  if (Array.isArray(parts)) return parts as unknown[];
  if (isSource(parts))
    throw new FatalError("a split with threads or remote can't be given a source. Remove that option");
  const all: unknown[] = [];
  const iterator = iteratorOf(parts);
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
    if (all.push(next.value) <= MAX_THREAD_PARTS) continue;
    throw new FatalError(
      `a split with threads or remote takes at most ${MAX_THREAD_PARTS} parts from an iterator. Split without that option, and give them to the next stage`,
    );
  }
  return all;
}
