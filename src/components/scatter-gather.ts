import { setMaxListeners } from 'node:events';
import { isPlainObject } from '../core/codec.ts';
import type { Component, StageContext } from '../core/component.ts';
import { TimeoutError } from '../core/deadline.ts';
import type { Duration } from '../core/duration.ts';
import { InterruptedError, RecordError } from '../core/errors.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { option } from '../core/options.ts';
import type { Call } from './call.ts';
import { Caller, type CallSettings, type MessageFunction } from './caller.ts';
import { lotLimits, mapOperator, type MapOptions, mapOptions, orderKeyOf, type QueueSettings } from './map-messages.ts';
import { isRecordError, replace } from './outcome.ts';

export type Scatter<T> = Record<string, MessageFunction<T, unknown>>;

/** Which answers a message needs: all, these, or at least this many. */
export type Need<Calls> = 'all' | readonly (keyof Calls & string)[] | number;

type AnswerOf<Fn> = Fn extends (...args: never[]) => infer Answer ? Awaited<Answer> : never;

type Needed<Calls, Rule> = Rule extends 'all' ? keyof Calls : Rule extends readonly (infer Name)[] ? Name : never;

export interface Gathered<T, Calls, Rule = 'all'> {
  original: T;
  answers: { -readonly [Name in keyof Calls & Needed<Calls, Rule>]: AnswerOf<Calls[Name]> } & {
    -readonly [Name in Exclude<keyof Calls, Needed<Calls, Rule>>]?: AnswerOf<Calls[Name]>;
  };
  /** Why each call that gave no answer didn't. */
  missing: { [Name in Exclude<keyof Calls, Needed<Calls, Rule>>]?: Pick<ErrorReport, 'name' | 'message'> };
}

export interface ScatterOptions<T, Rule, Fallback = never> extends Omit<MapOptions<T, Fallback>, 'threads' | 'remote'> {
  /** Default `'all'`. */
  need?: Rule;
  /** How long an attempt of each call may take. Once this long has passed, a message waits only for what it needs. */
  timeout?: Duration;
}

interface Settings extends Pick<CallSettings, 'timeout' | 'retry' | 'consumers'> {
  calls: [name: string, fn: MessageFunction<unknown, unknown>][];
  /** Whether answers from these calls would be enough. */
  isEnough: (names: string[]) => boolean;
}

const callsOption = option.define('an object of functions, such as { credit: (order) => … }', (value) =>
  isPlainObject(value) && Object.keys(value).length > 0 ? value : undefined,
);

export function scatterGather<T>(given: Scatter<T>, options: object | undefined, queue: QueueSettings): Component<T> {
  const label = 'the first argument of scatterGather()';
  const calls = Object.entries(option.recordOf(option.function)(callsOption(given, label), label)) as Settings['calls'];
  const { threads: _threads, remote: _remote, ...shape } = mapOptions;
  const need = option.withDefault(needOption(calls.map(([name]) => name)), 'all');
  const checked = option.object({ need, ...shape })(options, 'scatterGather()');
  const { name, need: isEnough, timeout, retry, maxParked, ...settings } = checked;
  const lot = lotLimits(maxParked, settings.concurrency ?? queue.maxConsumers);
  const scatter = { calls, isEnough, timeout, retry, consumers: queue.consumers };
  return {
    kind: 'scatterGather',
    name,
    definedBy: calls.map(([, fn]) => String(fn)).join(),
    calls: true,
    parks: true,
    orderKey: orderKeyOf(options),
    operator(context) {
      const fn: MessageFunction<T, unknown> = (message, call) => gather(context, scatter, message, call as Call);
      return mapOperator(context, { fn, onlyReads: true }, replace, { ...settings, ...queue, lot });
    },
  };
}

function needOption(all: string[]): (value: unknown, label: string) => Settings['isEnough'] {
  const expected = `'all', a list of some of ${all.join(', ')}, or a number from 0 to ${all.length}`;
  return option.define(expected, (value): Settings['isEnough'] | undefined => {
    const need = value === 'all' ? all : value;
    if (Array.isArray(need) && need.every((name) => all.includes(name as string)))
      return (names) => need.every((name) => names.includes(name as string));
    if (typeof need === 'number' && Number.isInteger(need) && need >= 0 && need <= all.length)
      return (names) => names.length >= need;
    return undefined;
  });
}

/** Each call has its own attempts and idempotency key. Those that are no longer waited for are called off. */
function gather(context: StageContext, settings: Settings, original: unknown, outer: Call): Promise<unknown> {
  const { calls, isEnough, timeout } = settings;
  const names = calls.map(([name]) => name);
  const answers = new Map<string, unknown>();
  const errors = new Map<string, unknown>();
  const controller = new AbortController();
  // Each call may listen, and so may the clients that it uses.
  setMaxListeners(Infinity, controller.signal);
  const callOff = (): void => controller.abort(new InterruptedError('the answer is no longer waited for'));
  let cancelTimer: (() => void) | undefined;
  context.signal.addEventListener('abort', callOff);

  return new Promise<void>((resolve, reject) => {
    let isLate = false;
    function decide(): void {
      if (!isEnough(names.filter((name) => !errors.has(name)))) reject(tooFew(errors));
      else if (answers.size + errors.size === names.length || (isLate && isEnough([...answers.keys()]))) resolve();
    }
    if (timeout !== undefined) cancelTimer = context.clock.setTimer(timeout, () => ((isLate = true), decide()));
    for (const [name, fn] of calls) {
      const stage = { ...context, id: `${context.id}/${name}`, signal: controller.signal };
      Promise.resolve(new Caller(stage, fn, settings).call(original, outer.origin, outer.attendant)).then(
        (answer) => (answers.set(name, answer), decide()),
        (error: unknown) => (isRecordError(error) ? (errors.set(name, error), decide()) : reject(error as Error)),
      );
    }
  })
    .then(() => ({
      original,
      answers: Object.fromEntries(names.filter((name) => answers.has(name)).map((name) => [name, answers.get(name)])),
      missing: Object.fromEntries(
        names.filter((name) => !answers.has(name)).map((name) => [name, whyMissing(errors, name, timeout)]),
      ),
    }))
    .finally(() => {
      cancelTimer?.();
      context.signal.removeEventListener('abort', callOff);
      if (answers.size + errors.size < names.length) callOff();
    });
}

function whyMissing(errors: Map<string, unknown>, call: string, timeout: number | undefined): ErrorReport {
  const { name, message } = reportOf(errors.has(call) ? errors.get(call) : new TimeoutError(timeout!));
  return { name, message };
}

function tooFew(errors: Map<string, unknown>): RecordError {
  const reasons = [...errors].map(([name, error]) => `'${name}' gave none: ${reportOf(error).message}`);
  return new RecordError(`it lacks answers that it needs. ${reasons.join('; ')}`, {
    cause: [...errors.values()].at(-1),
  });
}
