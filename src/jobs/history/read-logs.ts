import { setTimeout } from 'node:timers/promises';
import { after as keyAfter, keys, keysIn, scanAll, sortable, withPrefix } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Entry, KeyRange, State, Store } from '../../core/store.ts';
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
const PAGE = 1000;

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

  const lines: LogLine[] = [];
  let next = after;
  for await (const [number, text] of linesAfter(store.state, id, after, ended)) {
    const line = JSON.parse(text) as StoredLine;
    const isMeant =
      (step === undefined || line.step === step) &&
      (partition === undefined || line.partition === partition) &&
      (!levels || levels.includes(line.level));
    if (isMeant && tail === undefined && lines.length === limit) return { lines, next, ended: false };
    next = number;
    if (isMeant) lines.push({ number: next, ...line, time: new Date(line.time) });
    if (tail !== undefined && lines.length > Math.min(tail, limit)) lines.shift();
  }
  return { lines, next, ended };
}

/** Lines that were posted to an execution which has ended, as all of an Indexed Job's are, follow its own. */
async function* linesAfter(
  state: State,
  id: string,
  after: number,
  hasEnded: boolean,
): AsyncGenerator<[number, string]> {
  const prefix = keys.logs(id);
  const numberOf = (key: string): number => Number(key.slice(prefix.length));
  const scan = (range: KeyRange): Promise<Entry[]> => state.scan(range, PAGE);
  const range = { ...withPrefix(prefix), from: keyAfter(prefix + sortable(after)) };
  for await (const { key, value } of scanAll(range, scan)) yield [numberOf(key), value];
  if (!hasEnded) return;

  let number: number | undefined;
  for await (const { value } of scanAll(withPrefix(keys.postedLogs(id)), scan)) {
    if (number === undefined)
      for await (const page of keysIn(state, withPrefix(prefix), PAGE)) number = numberOf(page.at(-1)!);
    number = (number ?? 0) + 1;
    if (number > after) yield [number, value];
  }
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
