import { approximateSize } from '../core/approximate-size.ts';
import type { Chunk } from '../core/chunk.ts';
import { type Component, HELD, type StageContext } from '../core/component.ts';
import { type Duration, parseDuration } from '../core/duration.ts';
import { RecordError } from '../core/errors.ts';
import { inOrder } from '../core/in-order.ts';
import { option } from '../core/options.ts';
import { countMessages, isNote, type Origin } from '../core/origin.ts';
import { show } from '../core/show.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Timetable } from './keyed/timetable.ts';
import { failMessage } from './user-code.ts';

/** A duration for all messages, or a function that gives each its due time (a `Date`) or its own duration. */
export type Delay<T> = Duration | ((message: T) => Date | Duration);

export interface DelayOptions {
  name?: string;
}

const delayOptions = option.object({ name: option.optional(option.name) });

/** Messages that count from 1970 by mistake would wait this long. */
const LOOKS_LIKE_A_TIME = 20 * 365 * 86_400_000;

type Waiting = Timetable<[value: unknown, origin: Origin]>;

export function delay<T>(wait: Delay<T>, options?: DelayOptions): Component<T, T> {
  const { name } = delayOptions(options, 'delay()');
  const rule = typeof wait === 'function' ? wait : option.duration(wait, 'the first argument of delay()');
  return {
    kind: 'delay',
    name,
    definedBy: wait,
    holds: true,
    keepsShape: true,
    operator(context) {
      let waiting: Waiting | undefined;
      return inOrder(context, async (chunk) => {
        waiting ??= await Timetable.open(context, HELD);
        return release(context, waiting, hold(context, waiting, chunk, rule));
      });
    },
  };
}

/**
 * The due time is stored, so a restart or a new setting doesn't move it. Returns the messages that are due already, and
 * need no storing because no stored one comes before them.
 */
function hold<T>(
  context: StageContext,
  waiting: Waiting,
  { values, origins, ledger }: Chunk<T>,
  rule: number | ((message: T) => Date | Duration),
): StageOutput<T> {
  const now = context.clock.now();
  const mayPass = waiting.nextDue > Math.ceil(now);
  const passing: [due: number, index: number][] = [];
  const kept = new StageOutput(context, ledger);
  let added = 0;
  let handled = 0;
  for (const [index, origin] of origins.entries()) {
    const message = values[index]!;
    // Under one duration notes wait too, so that groups keep their order.
    let due = typeof rule === 'number' ? now + rule : now;
    try {
      if (typeof rule === 'function' && !isNote(origin)) due = dueTime(rule(message), now);
      kept.pushStorable(message, origin, handled);
    } catch (error) {
      failMessage(context, kept, { message, origin, handled }, error);
    }
    for (; added < kept.values.length; added++) {
      const value = kept.values[added];
      if (mayPass && due <= now) passing.push([due, added]);
      else waiting.add(Math.max(0, Math.ceil(due)), [value, kept.origins[added]!], approximateSize(value));
    }
    if (!isNote(origin)) handled++;
  }
  kept.counts.held += countMessages(kept.origins);
  waiting.save(ledger);
  const output = new StageOutput<T>(context, ledger);
  for (const [, at] of passing.sort(([a], [b]) => a - b)) output.push(kept.values[at] as T, kept.origins[at]!);
  return output;
}

async function release<T>(context: StageContext, waiting: Waiting, output: StageOutput<T>): Promise<Chunk<T>> {
  const { ledger } = output;
  for (const [, entry] of await waiting.take(ledger, Math.floor(context.clock.now()))) output.push(entry[0], entry[1]);
  output.counts.held -= countMessages(output.origins);
  const isEmpty = waiting.nextDue === Infinity;
  if (!isEmpty) ledger.ending = undefined;
  context.wakeAt(isEmpty ? undefined : waiting.nextDue);
  return output;
}

function dueTime(given: unknown, now: number): number {
  if (given instanceof Date && !Number.isNaN(given.getTime())) return given.getTime();
  const length = typeof given === 'number' ? Math.max(0, given) : parseDuration(given);
  if (length !== undefined && length < LOOKS_LIKE_A_TIME) return now + length;
  throw new RecordError(
    `delay() was given ${show(given)}. Return a valid Date for a due time, or a duration such as '5s'`,
  );
}
