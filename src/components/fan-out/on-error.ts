import { map } from 'rxjs';
import type { Component } from '../../core/component.ts';
import { Caught, type ErrorReport, keepable, reportOf } from '../../core/fault.ts';
import { flatten, isNote } from '../../core/origin.ts';
import { Ways } from './outlets.ts';

/** What an error route gets for a message that has failed. */
export interface FailedMessage<T> {
  /** What the stage was given. If that can't be stored, it is kept as text. */
  message: T;
  error: ErrorReport;
  stage: string;
  /** Where the message came from, such as `payments.csv line 7`. */
  place: string;
}

/** Sends the messages that the stage before it has failed on to its one branch, and passes the others on. */
export function onError(name: string | undefined): Component {
  return {
    kind: 'onError',
    name,
    catches: true,
    keepsShape: true,
    operator: (context) =>
      map(({ values, origins, ledger }) => {
        const ways = new Ways(context);
        for (let index = 0; index < values.length; index++) {
          const value = values[index];
          const origin = origins[index]!;
          if (isNote(origin)) ways.sendNote(value, origin);
          else if (value instanceof Caught)
            ways.send(0, failed(value, context.placeOf(origin)), origin, flatten(origin));
          else ways.send(ways.onward, value, origin);
        }
        return ways.finish(ledger);
      }),
  };
}

function failed({ message, error, stage }: Caught, place: string): FailedMessage<unknown> {
  return { message: keepable(message), error: reportOf(error), stage, place };
}
