import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { ExecutionDetail, LogLine, LogPage } from '../../http/api-types.ts';
import { addressOf, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { type Live, useLive } from '../data/use-live.ts';
import { clockTime, dateTime, pathText } from '../text/format.ts';
import { Card } from '../ui/card.tsx';
import { Empty } from '../ui/empty.tsx';
import { ChoiceFilter } from '../ui/filters.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Stack } from '../ui/reported-error.tsx';
import type { Tone } from '../ui/tone.ts';

const SHOWN = 200;
const LEVELS = { warn: { text: 'Warnings and errors' }, error: { text: 'Errors' } };
const TONES: Record<string, Tone> = { warn: 'warn', error: 'bad', fatal: 'bad' };

/** The lines that the address's filters choose. */
export function useLogs(id: string): Live<LogPage> {
  const { level, step, partition } = useSignal(route).query;
  const linesAfter = (after?: number): string =>
    addressOf(['executions', id, 'logs'], { level, step, partition, after, tail: SHOWN });
  return useLive<LogPage>(linesAfter(), ({ ended }) => (ended ? Infinity : 2000), {
    // Only new lines are fetched, so a long log costs the service no more than a short one.
    address: ({ next }) => linesAfter(next),
    merge: (shown, reply) => ({ ...reply, lines: [...shown.lines, ...reply.lines].slice(-SHOWN) }),
  });
}

export function Logs({ live, steps }: { live: Live<LogPage>; steps: ExecutionDetail['steps'] }): VNode {
  const { level, step, partition } = useSignal(route).query;
  const partitions = steps.find(({ name }) => name === (step ?? ''))?.partitions.map((each) => each.partition!) ?? [];
  const filters = (
    <>
      {steps[0]?.name && (
        <ChoiceFilter
          name="step"
          label="Step"
          all="All steps"
          options={steps.map(({ name }) => name)}
          clears={{ partition: undefined }}
        />
      )}
      {partitions.length > 0 && (
        <ChoiceFilter name="partition" label="Partition" all="All partitions" options={partitions} />
      )}
      <ChoiceFilter name="level" label="Level" all="All levels" options={LEVELS} />
    </>
  );
  return (
    <Card title="Recent logs" tools={filters}>
      <Loaded live={live}>
        {({ lines }) =>
          lines.length > 0 ? (
            <Lines lines={lines} />
          ) : (
            <Empty title={(level ?? step ?? partition) ? 'No line matches' : 'Nothing was logged'} />
          )
        }
      </Loaded>
    </Card>
  );
}

/** Stays at the newest line, unless the reader has scrolled up. */
function Lines({ lines }: { lines: LogLine[] }): VNode {
  const list = useRef<HTMLOListElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) list.current!.scrollTop = list.current!.scrollHeight;
  }, [lines.at(-1)!.number]);
  return (
    <ol
      ref={list}
      class="log"
      tabIndex={0}
      aria-label="Log lines"
      onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) =>
        (isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 4)
      }
    >
      {lines.map(({ number, time, level, message, step, partition, fields: { stack, ...fields } = {} }) => (
        <li key={number}>
          <time class="muted" dateTime={time} title={dateTime(time)}>
            {clockTime(time)}
          </time>
          <span class="toned" data-tone={TONES[level] ?? 'plain'}>
            {level}
          </span>
          <div>
            {(step || partition) && <span class="muted">[{pathText(step, partition)}] </span>}
            {message}
            <span class="muted">
              {Object.entries(fields).map(([name, value]) => ` ${name}=${JSON.stringify(value)}`)}
            </span>
            {typeof stack === 'string' && <Stack text={stack} />}
          </div>
        </li>
      ))}
    </ol>
  );
}
