import { type Logger, symbols } from 'pino';
import { redactJson } from '../log.ts';
import type { StoredLine } from './log-book.ts';

/** A stream with this mark is told of each line's level, and more, just before it gets the line. */
const WANTS_METADATA = symbols.needsMetadataGsym;

interface Tap {
  write: (text: string) => void;
  [WANTS_METADATA]?: boolean;
  lastLevel?: number;
  flush?: (done?: () => void) => void;
}

const INFO = 30;

/**
 * A child of `parent` whose lines, and those of its own children, also go to `keep`. It gets those of level `info` and
 * above however quiet the parent is, and sees them after the parent's serializers and redaction.
 */
export function tapped(parent: Logger, job: string, keep: (line: StoredLine) => void): Logger {
  const least = parent.levelVal;
  const child = parent.child({ job }, least > INFO ? { level: 'info' } : {});
  const stream = Reflect.get(parent, symbols.streamSym) as Tap;
  const messageKey = Reflect.get(parent, symbols.messageKeySym) as string;
  const tap: Tap = {
    [WANTS_METADATA]: true,
    flush: (done) => (stream.flush ? stream.flush(done) : done?.()),
    write(text) {
      const { lastLevel = INFO, write: _write, flush: _flush, ...metadata } = tap;
      const line = parse(text, messageKey, parent.levels.labels[lastLevel] ?? 'info');
      if (line) keep(line);
      if (lastLevel < least) return;
      if (stream[WANTS_METADATA]) Object.assign(stream, metadata, { lastLevel });
      stream.write(text);
    },
  };
  Reflect.set(child, symbols.streamSym, tap);
  return child;
}

/** Undefined if a hook of the user's logger has made the line something else than JSON. */
function parse(text: string, messageKey: string, level: string): StoredLine | undefined {
  let parsed: Record<string, unknown>;
  try {
    parsed = JSON.parse(redactJson(text)) as Record<string, unknown>;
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
