import type { Logger } from 'pino';
import { type CallScope, callInScope } from '../core/call-scope.ts';
import { decode } from '../core/codec.ts';
import { type Headers, idempotencyKeyOf, type MessageContext } from '../core/message-context.ts';
import { type PackedError, packError } from '../core/packed-error.ts';
import type { Shared } from '../core/shared.ts';
import { pack, type PackedCall, type StageWork } from '../core/stage-work.ts';

/** One attempt of a user's function, on a thread or a remote worker. */
export abstract class AwayCall implements MessageContext, CallScope {
  readonly headers: Headers;
  readonly attempt: number;
  readonly dryRun = false;
  readonly #stage: string;
  readonly #text: string;

  constructor(stage: string, { headers, attempt, text }: PackedCall) {
    this.headers = headers;
    this.attempt = attempt;
    this.#stage = stage;
    this.#text = text;
  }

  abstract get log(): Logger;
  abstract get signal(): AbortSignal;
  abstract get shared(): Shared;

  get idempotencyKey(): string {
    return idempotencyKeyOf(this.#stage, this.headers.id);
  }

  heldUp<T>(wait: Promise<T>): Promise<T> {
    return wait;
  }

  /** The result or the error, as it is sent back. */
  async answer({ run }: StageWork): Promise<string | PackedError> {
    try {
      return pack(await this.within(callInScope(run, decode(this.#text), this)), 'the result');
    } catch (error) {
      return packError(error);
    }
  }

  protected within(result: unknown): unknown {
    return result;
  }
}
