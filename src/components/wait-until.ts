import { finalize, map, pipe } from 'rxjs';
import type { Chunk } from '../core/chunk.ts';
import type { Component } from '../core/component.ts';
import { type Duration, formatDuration } from '../core/duration.ts';
import { RecordError } from '../core/errors.ts';
import { Caught } from '../core/fault.ts';
import { option } from '../core/options.ts';
import { isNote } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Caller, type MessageFunction } from './caller.ts';
import { concurrentOptions, type ConcurrentOptions, lotLimitOption, type QueueSettings } from './map-messages.ts';
import { type Emit, Outcomes } from './outcome.ts';
import { Lot } from './parking/lot.ts';
import { storable } from './storable.ts';

export interface WaitOptions extends ConcurrentOptions {
  /** The wait between two checks of a message. Default `5s`. */
  every?: Duration;
  /** How long after its arrival a message that is not ready becomes a bad record. Default `1h`. */
  timeout?: Duration;
  /** At this many waiting messages, what comes before the stage waits too. Default 100,000. */
  maxWaiting?: number;
}

/** What a message becomes: itself if its check returns `true`, and otherwise the truthy result. */
export type Ready<T, Result> = Result extends true ? T : Exclude<Result, false | 0 | 0n | '' | null | undefined | void>;

const waitOptions = option.object({
  ...concurrentOptions,
  every: option.withDefault(option.positiveDuration, '5s'),
  timeout: option.withDefault(option.positiveDuration, '1h'),
  maxWaiting: lotLimitOption,
});

const emit: Emit<unknown, unknown> = (output, result, message, origin) =>
  output.push(result === true ? message : result, origin);

export function waitUntil<T>(
  check: MessageFunction<T, unknown>,
  options: WaitOptions | undefined,
  { maxConsumers = 1 }: QueueSettings,
): Component<T> {
  option.function(check, 'the first argument of waitUntil()');
  const { name, every, timeout, retry, concurrency = maxConsumers, maxWaiting } = waitOptions(options, 'waitUntil()');
  return {
    kind: 'waitUntil',
    name,
    definedBy: check,
    holds: true,
    calls: true,
    operator(context) {
      const { clock } = context;
      function again(result: unknown, since: number): number | undefined {
        if (result) return undefined;
        const left = since + timeout - clock.now();
        if (left <= 0) throw new RecordError(`it was not ready within its timeout of ${formatDuration(timeout)}`);
        return Math.min(every, left);
      }
      const caller = new Caller(context, check, { timeout, retry });
      const lot = new Lot(context, caller, {
        limit: maxWaiting,
        slots: concurrency,
        slotsPerLine: 1,
        window: 1,
        again,
      });
      return pipe(
        map((chunk: Chunk<T>) => {
          const outcomes = new Outcomes<T, unknown>(new StageOutput(context, chunk.ledger), emit);
          const { values, origins } = storable(context, chunk);
          for (const [index, origin] of origins.entries()) {
            if (isNote(origin) || values[index] instanceof Caught) outcomes.output.push(values[index], origin);
            else lot.add(outcomes.output, { key: undefined, message: values[index], origin, since: clock.now() });
          }
          lot.release(outcomes);
          return outcomes.output;
        }),
        finalize(() => lot.close()),
      );
    },
  };
}
