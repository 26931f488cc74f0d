import { show } from './show.ts';

/**
 * What follows from an error. Channels class their errors; the engine acts on the class.
 * - `record`: one message is bad, and the others are not affected.
 * - `outage`: something is down for now, so the flow waits.
 * - `fatal`: the flow can't go on, and a rerun resumes it.
 * - `refused`: the job won't run as asked, and a rerun won't help.
 * - `elsewhere`: another process owns the work.
 * - `interrupted`: a stop cut a wait short.
 */
export type ErrorKind = 'record' | 'outage' | 'fatal' | 'refused' | 'elsewhere' | 'interrupted';

export abstract class MillraceError extends Error {
  abstract readonly kind: ErrorKind;
}

/** It has no stack, which nothing would show, and which costs more than all else that a bad record or a lane's end does. */
abstract class RoutineError extends MillraceError {
  constructor(message?: string, options?: ErrorOptions) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message, options);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export class RecordError extends RoutineError {
  override name = 'RecordError';
  readonly kind = 'record';
}

/** A message that may be a repeat. It is kept as a dead letter, but a run of them doesn't make a flow unhealthy. */
export class InDoubtError extends RecordError {
  override name = 'InDoubtError';
}

export class OutageError extends MillraceError {
  override name = 'OutageError';
  readonly kind = 'outage';
}

/** An outage that another process causes, by keeping the store locked. */
export class LockedError extends OutageError {}

export class FatalError extends MillraceError {
  override name = 'FatalError';
  readonly kind = 'fatal';
}

export class RefusedError extends MillraceError {
  override name = 'RefusedError';
  readonly kind = 'refused';
}

export class RunningElsewhereError extends MillraceError {
  override name = 'RunningElsewhereError';
  readonly kind = 'elsewhere';
}

export function takenOver(): RunningElsewhereError {
  return new RunningElsewhereError('another process has taken this job over');
}

export class InterruptedError extends RoutineError {
  override name = 'InterruptedError';
  readonly kind = 'interrupted';
}

export interface RefusedRow {
  /** The row's index in the rows that `commit` was given. */
  index: number;
  error: unknown;
}

/** Thrown by a writer that committed nothing, and names the rows that it can't take. */
export class RowsRefusedError extends RecordError {
  override name = 'RowsRefusedError';
  readonly rows: readonly RefusedRow[];

  constructor(rows: readonly RefusedRow[]) {
    super(`the sink refused ${rows.length} of the rows: ${messageOf(rows[0]?.error)}`);
    this.rows = rows;
  }
}

const NETWORK_CODES: ReadonlySet<unknown> = new Set([
  'EADDRNOTAVAIL',
  'EAI_AGAIN',
  'ECONNABORTED',
  'ECONNREFUSED',
  'ECONNRESET',
  'EHOSTDOWN',
  'EHOSTUNREACH',
  'ENETDOWN',
  'ENETUNREACH',
  'ENOTFOUND',
  'EPIPE',
  'ETIMEDOUT',
  'UND_ERR_BODY_TIMEOUT',
  'UND_ERR_CONNECT_TIMEOUT',
  'UND_ERR_HEADERS_TIMEOUT',
  'UND_ERR_RES_CONTENT_LENGTH_MISMATCH',
  'UND_ERR_SOCKET',
]);

/** The system or driver code of an error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** A lost connection is an outage whoever reports it, so that a user's own `fetch` makes no dead letters. */
export function kindOf(error: unknown): ErrorKind | undefined {
  if (error instanceof MillraceError) return error.kind;
  if (!(error instanceof Error)) return undefined;
  if (error.cause instanceof MillraceError && error.cause.kind !== 'record') return error.cause.kind;
  return isUnreachable(error) || isUnreachable(error.cause) ? 'outage' : undefined;
}

/** A server that is down has removed its Unix socket, and one whose backlog is full says EAGAIN there. */
function isUnreachable(error: unknown): boolean {
  const code = codeOf(error);
  if (code === 'ENOENT' || code === 'EAGAIN') return (error as NodeJS.ErrnoException).syscall === 'connect';
  return NETWORK_CODES.has(code);
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === 'string' ? error : show(error);
  return error.message || (codeOf(error) ?? error.name);
}
