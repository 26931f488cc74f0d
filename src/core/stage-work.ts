import { encode } from './codec.ts';
import { messageOf, RecordError } from './errors.ts';
import type { Headers, MessageContext } from './message-context.ts';
import type { ErrorClass, PackedError } from './packed-error.ts';
import type { RemoteWorkers } from './remote.ts';

/** All that another thread or process needs to build a flow again. It is plain data. */
export interface FlowAddress {
  /** The absolute path of the flow module, and when it was last changed. */
  module: string;
  modifiedAt: number;
  job: string;
  /** The validated parameters, encoded. Those named in `urls` are URLs, given as text. */
  params: string;
  urls: string[];
  /** Which step's flow it is, and all else that building it takes, encoded. */
  place: string;
}

export interface StageAddress extends FlowAddress {
  stage: string;
}

/** The `work` of a component whose function may run away from its lane. */
export interface StageWork {
  /** One attempt for one message. It may return a promise. */
  readonly run: (message: unknown, context: MessageContext) => unknown;
  /** The job sets it when it has built its flow. It throws the reason if the stage can't be found from elsewhere. */
  address(): StageAddress;
  /** Also set by the job: the error classes that its module exports, so that errors from elsewhere get them back. */
  errorClasses?: (() => Promise<ErrorClass[]>) | undefined;
  /** Set if it runs on remote workers, and not on threads. */
  readonly remote?: RemoteSettings;
}

export interface RemoteSettings {
  workers: RemoteWorkers;
  /** How many calls each worker runs at once. */
  concurrency: number;
  timeout: number | undefined;
  /** Of the function's text. */
  digest: string;
}

export interface ThreadData {
  stageAddress: StageAddress;
  logLevel: string;
}

export interface PackedCall {
  text: string;
  attempt: number;
  headers: Headers;
}

/** Batches are answered in order. `abort` is for the call that is running. */
export type ToThread = PackedCall[] | 'abort';

export type LogLevel = 'trace' | 'debug' | 'info' | 'warn' | 'error' | 'fatal';

export interface LogLine {
  level: LogLevel;
  fields: object;
  text: string | undefined;
}

/** What became of a batch of calls, and how many milliseconds they took. */
export interface Answers {
  results: (string | PackedError)[];
  took: number;
}

export type FromThread =
  { ready: true } | { cannotStart: PackedError } | (Answers & { metrics: unknown }) | { log: LogLine };

/** Values cross as they are stored, since a structured clone would silently strip a Buffer or a PreciseDate of its class. */
export function pack(value: unknown, what: string): string {
  try {
    return encode(value);
  } catch (error) {
    throw new RecordError(`${what} must be storable to cross between threads or processes, but ${messageOf(error)}`);
  }
}
