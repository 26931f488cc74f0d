import { type Logger, symbols } from 'pino';
import { keyIn, masked } from '../log.ts';
import type { StoredLine } from './log-book.ts';

const INFO = 30;

/**
 * A child of `parent` whose lines, and those of its own children, also go to `keep`. It gets those of level `info` and
 * above however quiet the parent is, and sees them after the parent's serializers and redaction.
 */
export function tapped(parent: Logger, job: string, keep: (line: StoredLine) => void): Logger {
  const least = parent.levelVal;
  const child = parent.child({ job }, least > INFO ? { level: 'info' } : {});
  const messageKey = Reflect.get(parent, keyIn(parent, symbols.messageKeySym)) as string;
  return masked(child, (text, level) => {
    const line = parse(text, messageKey, parent.levels.labels[level] ?? 'info');
    if (line) keep(line);
    return level >= least;
  });
}

/** Undefined if a hook of the user's logger has made the line something else than JSON. */
function parse(text: string, messageKey: string, level: string): StoredLine | undefined {
  let parsed: Record<string, unknown>;
  try {
    parsed = JSON.parse(text) as Record<string, unknown>;
  } catch {
    return undefined;
  }
  const { [messageKey]: message, step, partition, ...rest } = parsed;
  const { level: _level, time: _time, pid: _pid, hostname: _hostname, job: _job, ...fields } = rest;
  const asText = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
  return {
    time: Date.now(),
    level,
    message: asText(message ?? ''),
    ...(step !== undefined && { step: asText(step) }),
    ...(partition !== undefined && { partition: asText(partition) }),
    ...(Object.keys(fields).length > 0 && { fields }),
  };
}
