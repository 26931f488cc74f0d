import { type DestinationStream, destination, type Logger, pino, stdSerializers, symbols } from 'pino';
import { option } from '../core/options.ts';
import { redact } from '../core/secrets.ts';

const levelOption = option.oneOf('trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent');

/** A pino logger whose lines hold no known secret. By default it writes to stderr, at once, so a kill loses no line. */
export function createLogger(stream: DestinationStream = destination({ fd: 2, sync: true })): Logger {
  const level = levelOption(process.env.MILLRACE_LOG_LEVEL || 'info', 'MILLRACE_LOG_LEVEL');
  return pino({ level, serializers: { error: stdSerializers.err }, hooks: { streamWrite: redactJson } }, stream);
}

/** What a library call logs to: the caller's logger, with secrets masked, or else one of its own. */
export function loggerOf(given: Logger | undefined): Logger {
  return given ? masked(given.child({})) : createLogger();
}

/** A stream with this mark is told of each line's level, and more, just before it gets the line. */
const WANTS_METADATA = symbols.needsMetadataGsym;

interface Stream {
  write: (text: string) => void;
  [WANTS_METADATA]?: boolean;
  lastLevel?: number;
  flush?: (done?: () => void) => void;
}

/** Changes a child logger, so that its lines and its own children's are masked, and go on only if `passes` says so. */
export function masked(child: Logger, passes: (text: string, level: number) => boolean = () => true): Logger {
  const streamKey = keyIn(child, symbols.streamSym);
  const stream = Reflect.get(child, streamKey) as Stream;
  const own: Stream = {
    [WANTS_METADATA]: true,
    flush: (done) => (stream.flush ? stream.flush(done) : done?.()),
    write(line) {
      const { write: _write, flush: _flush, ...metadata } = own;
      const text = redactJson(line);
      if (!passes(text, own.lastLevel!)) return;
      if (stream[WANTS_METADATA]) Object.assign(stream, metadata);
      stream.write(text);
    },
  };
  Reflect.set(child, streamKey, own);
  return child;
}

/** Each installed copy of pino has symbols of its own, and the caller's logger may come from another than ours. */
export function keyIn(logger: Logger, ours: symbol): symbol {
  for (let owner: object | null = logger; owner; owner = Reflect.getPrototypeOf(owner)) {
    const theirs = Object.getOwnPropertySymbols(owner).find(({ description }) => description === ours.description);
    if (theirs) return theirs;
  }
  return ours;
}

/** Only text is masked, so that a secret which looks like a number leaves the line valid JSON. */
export function redactJson(line: string): string {
  return redact(line) === line ? line : line.replaceAll(/"[^"\\]*(?:\\.[^"\\]*)*"/g, redact);
}
