import { setTimeout } from 'node:timers/promises';
import { after as keyAfter, keys, sortable, withPrefix } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { isStillRunning } from '../inspect.ts';
import { requireRecord } from './executions.ts';
import { LOG_LIMITS, type LogLine, type StoredLine } from './log-book.ts';

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'] as const;

export interface LogQuery {
  step?: string | undefined;
  partition?: string | undefined;
  /** The least level to give. */
  level?: (typeof LOG_LEVELS)[number] | undefined;
  /** Only lines with a higher number. */
  after?: number | undefined;
  /** Only the first so many. */
  limit?: number | undefined;
  /** Only the last so many. */
  tail?: number | undefined;
}

export interface LogPage {
  lines: LogLine[];
  /** The `after` that gives the lines which follow. */
  next: number;
  /** Whether none will follow. */
  ended: boolean;
}

const LOOK_EVERY = 250;

const queryOption = option.object({
  step: option.optional(option.text),
  partition: option.optional(option.text),
  level: option.optional(option.oneOf(...LOG_LEVELS)),
  after: option.withDefault(option.wholeNumber(0), 0),
  limit: option.withDefault(option.wholeNumber(1), LOG_LIMITS.execution),
  tail: option.optional(option.wholeNumber(1)),
});

/** The stored lines of an execution, oldest first. */
export async function readLogs(store: Store, id: string, query: LogQuery = {}): Promise<LogPage> {
  const { step, partition, level, after, limit, tail } = queryOption(query, 'readLogs()');
  const levels: readonly string[] | undefined = level && LOG_LEVELS.slice(LOG_LEVELS.indexOf(level));
  // Asked first, because its last lines commit with its end.
  const { status, subject } = await requireRecord(store, id);
  const ended = status !== 'running' || !(await isStillRunning(store, subject));

  const prefix = keys.logs(id);
  const { to } = withPrefix(prefix);
  const lines: LogLine[] = [];
  let next = after;
  for (let page; (page = await store.state.scan({ from: keyAfter(prefix + sortable(next)), to }, 1000)).length > 0;) {
    for (const { key, value } of page) {
      const line = JSON.parse(value) as StoredLine;
      const isMeant =
        (step === undefined || line.step === step) &&
        (partition === undefined || line.partition === partition) &&
        (!levels || levels.includes(line.level));
      if (isMeant && tail === undefined && lines.length === limit) return { lines, next, ended: false };
      next = Number(key.slice(prefix.length));
      if (isMeant) lines.push({ number: next, ...line, time: new Date(line.time) });
    }
  }
  return { lines: tail === undefined ? lines : lines.slice(-Math.min(tail, limit)), next, ended };
}

/** The same, and then each new line, until the execution ends or the signal fires. */
export async function* followLogs(
  store: Store,
  id: string,
  { signal, ...query }: Omit<LogQuery, 'limit'> & { signal?: AbortSignal | undefined } = {},
): AsyncGenerator<LogLine> {
  while (!signal?.aborted) {
    const { lines, next, ended } = await readLogs(store, id, query);
    yield* lines;
    if (ended) return;
    query = { ...query, after: next, tail: undefined };
    await setTimeout(LOOK_EVERY);
  }
}
