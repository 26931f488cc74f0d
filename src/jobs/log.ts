import { type DestinationStream, destination, type Logger, pino, stdSerializers } from 'pino';
import { option } from '../core/options.ts';
import { redact } from '../core/secrets.ts';

const levelOption = option.oneOf('trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent');

/** A pino logger whose lines hold no known secret. By default it writes to stderr, at once, so a kill loses no line. */
export function createLogger(stream: DestinationStream = destination({ fd: 2, sync: true })): Logger {
  const level = levelOption(process.env.MILLRACE_LOG_LEVEL || 'info', 'MILLRACE_LOG_LEVEL');
  return pino({ level, serializers: { error: stdSerializers.err }, hooks: { streamWrite: redactJson } }, stream);
}

/** Only text is masked, so that a secret which looks like a number leaves the line valid JSON. */
export function redactJson(line: string): string {
  return redact(line) === line ? line : line.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"/g, redact);
}
