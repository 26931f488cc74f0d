import { type Logger, pino, stdSerializers } from 'pino';
import type { LogLevel, LogLine } from '../core/stage-work.ts';
import { redactJson } from './log.ts';

/**
 * A logger whose lines go to one in the parent, which has the destination and the job's bindings. Secrets are masked
 * here, since the parent doesn't know those that a thread has come by, such as a token.
 */
export function threadLogger(level: string, send: (line: LogLine) => void): Logger {
  const write = (line: string): void => {
    const { level: own, msg, ...fields } = JSON.parse(redactJson(line)) as { level: LogLevel; msg?: string };
    send({ level: own, fields, text: msg });
  };
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino(
    { level, base: null, timestamp: false, formatters, serializers: { error: stdSerializers.err } },
    { write },
  );
}
