import { map, pipe } from 'rxjs';
import type { Component } from '../../core/component.ts';
import { RecordError } from '../../core/errors.ts';
import { isNote } from '../../core/origin.ts';
import { show } from '../../core/show.ts';
import { isThenable, type MessageFunction } from '../caller.ts';
import { keyOfOption } from '../key-of.ts';
import { type ConcurrentOptions, mapMessages, type QueueSettings } from '../map-messages.ts';
import type { Emit } from '../outcome.ts';
import { Ways } from './outlets.ts';

const OTHERWISE = 'otherwise';

/** What a message is routed by. It goes to the branch that has this as its name. */
export type RouteKey = string | number | bigint | boolean | null | undefined;

interface Routed {
  message: unknown;
  to: number;
}

const emit: Emit<unknown, number> = (output, to, message, origin) =>
  output.push({ message, to } satisfies Routed, origin);

/** Sends each message to one branch. `labels` are those of the branches, in their order. */
export function route<T>(
  by: MessageFunction<T, unknown> | string,
  labels: readonly string[],
  options: ConcurrentOptions,
  queue: QueueSettings,
): Component {
  const keyOf: MessageFunction<T, unknown> = keyOfOption(by, 'the first argument of route()');
  const branches = new Map(labels.map((label, index) => [label, index]));

  function branchFor(key: unknown): number {
    if ((typeof key === 'object' && key !== null) || typeof key === 'function' || typeof key === 'symbol')
      throw new RecordError(`its route is ${show(key)}. Return text, a number or a boolean`);
    const branch = branches.get(String(key as RouteKey)) ?? branches.get(OTHERWISE);
    if (branch !== undefined) return branch;
    throw new RecordError(
      `there is no branch for ${show(key)}, only for ${labels.map(show).join(', ')}. Add one, or an '${OTHERWISE}'`,
    );
  }

  const fn: MessageFunction<T, number> = (message, context) => {
    const key = keyOf(message, context);
    return isThenable(key) ? key.then(branchFor) : branchFor(key);
  };
  const choosing = mapMessages({ kind: 'route', fn, emit }, options, queue) as Component;
  return {
    ...choosing,
    definedBy: by,
    keepsShape: true,
    operator: (context) =>
      pipe(
        choosing.operator(context),
        map(({ values, origins, ledger }) => {
          const ways = new Ways(context);
          for (let index = 0; index < values.length; index++) {
            const origin = origins[index]!;
            const routed = values[index] as Routed;
            if (isNote(origin)) ways.sendNote(routed, origin);
            else ways.send(routed.to, routed.message, origin);
          }
          return ways.finish(ledger);
        }),
      ),
  };
}
