import type { Component } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { MessageContext } from '../core/message-context.ts';
import { option } from '../core/options.ts';
import { Limiter } from '../throttle/limiter.ts';
import { type Rate, ratesOption } from '../throttle/rate.ts';
import type { Call } from './call.ts';
import { keyOfOption, type KeyOf, keyText } from './key-of.ts';
import { lotLimitOption, mapMessages, mapOperator, type QueueSettings } from './map-messages.ts';
import type { Emit } from './outcome.ts';
import { DEFAULT_LIMIT } from './parking/lot.ts';

export interface ThrottleOptions<T> {
  name?: string;
  /** Gives each key, such as a tenant, the rate to itself. */
  key?: KeyOf<T>;
  /** What a message counts as against each rate. Default 1. */
  cost?: number | ((message: T) => number);
  /** At this many waiting messages, what comes before the stage waits too. Default 100,000 with a key, else 1,000. */
  maxParked?: number;
}

const throttleOptions = option.object({
  name: option.optional(option.name),
  key: option.optional(keyOfOption),
  cost: (value: unknown = 1, label: string) =>
    typeof value === 'function' ? value : option.wholeNumber(0)(value, label),
  maxParked: option.optional(lotLimitOption),
});

/** Without keys nothing can pass those that wait, so a few are enough. */
const PARKED_WITHOUT_KEY = 1000;

/** A key's first permit takes a round trip to the store, so several are asked for at once. */
const CONCURRENCY = 32;

/** A key's permits may be taken this many milliseconds ahead of its messages' leaving, which bounds a burst after a stall. */
const AHEAD = 50;

const pass: Emit<unknown, unknown> = (output, _result, message, origin) => output.push(message, origin);

/** Parks each message that has to wait. In its chunk it would leave with all the others, in a burst. */
export function throttle<T>(
  rates: string | string[],
  options: ThrottleOptions<T> | undefined,
  { consumers }: QueueSettings,
): Component<T> {
  const rate = ratesOption(rates, 'the first argument of throttle()');
  if (rate.length === 0) throw new RefusedError("throttle() needs a rate, such as '50/s'");
  const { name, key, maxParked } = throttleOptions(options, 'throttle()');
  const { cost = 1 } = options ?? {};
  const fastest = Math.max(...rate.map(({ count, window }) => count / window));
  const window = Math.ceil(fastest * AHEAD);
  const limit = maxParked ?? (key ? DEFAULT_LIMIT : PARKED_WITHOUT_KEY);
  const lot = { limit, slots: Math.max(CONCURRENCY, window), slotsPerLine: window, window, isQuiet: !key };
  return {
    kind: 'throttle',
    name,
    definedBy: String(rates),
    calls: true,
    parks: true,
    operator(context) {
      const limiter = new Limiter({ name: context.fullName, rate: [], perKey: { rate } });
      async function admit(message: T, call: MessageContext): Promise<void> {
        const request = {
          key: key ? keyText(key(message), 'throttle()') : '',
          cost: typeof cost === 'number' ? cost : cost(message),
        };
        (await limiter.acquire(request, call as Call)).release();
      }
      const settings = { concurrency: CONCURRENCY, lot, parksEagerly: true, feeds: consumers };
      return mapOperator<T, void>(context, { fn: admit }, pass, settings);
    },
  };
}

/** Keeps to a queue's rate where no function follows the queue. */
export function pace(rate: Rate[]): Component {
  return mapMessages({ kind: 'throttle', fn: (message) => message, emit: pass }, undefined, { rate });
}
