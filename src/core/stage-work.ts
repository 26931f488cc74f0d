import { encode } from './codec.ts';
import { messageOf, RecordError } from './errors.ts';
import type { Headers, MessageContext } from './message-context.ts';
import type { ErrorClass, PackedError } from './packed-error.ts';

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

export type FromThread =
  | { ready: true }
  | { cannotStart: PackedError }
  | { results: (string | PackedError)[]; took: number; metrics: unknown }
  | { log: LogLine };

/** Values cross as they are stored, since a structured clone would silently strip a Buffer or a PreciseDate of its class. */
export function pack(value: unknown, what: string): string {
  try {
    return encode(value);
  } catch (error) {
    throw new RecordError(`${what} must be storable to cross between threads, but ${messageOf(error)}`);
  }
}
