import type { VNode } from 'preact';
import { useNow } from '../data/clock.ts';
import { dateTime, duration, relative } from '../text/format.ts';

/** As ISO text, or in milliseconds since 1970. */
type Time = string | number;

export function Relative({ time }: { time: Time }): VNode {
  return (
    <time dateTime={new Date(time).toISOString()} title={dateTime(time)}>
      {relative(+new Date(time), useNow())}
    </time>
  );
}

export function Exact({ time }: { time: string }): VNode {
  return (
    <time dateTime={time} title={time}>
      {dateTime(time)}
    </time>
  );
}

/** How long something has gone on. */
export function Elapsed({ since }: { since: Time }): VNode {
  return <>{duration(useNow() - +new Date(since))}</>;
}
