import { FatalError, OutageError, RecordError } from 'millrace';
import type { JsonReply } from './requester.ts';

/** The provider refused one call for what it asked. Catch it to handle a status such as 404 yourself. */
export class HttpError extends RecordError {
  override name = 'HttpError';
  readonly status: number;
  readonly #headers: JsonReply['headers'];
  /** The start of the reply's text, with known secrets masked. */
  readonly body: string;

  constructor(status: number, message: string, headers: JsonReply['headers'] = {}, body: string = '') {
    super(message);
    this.status = status;
    this.#headers = headers;
    this.body = body;
  }

  /** A getter, so that logging the error shows no cookie. */
  get headers(): JsonReply['headers'] {
    return this.#headers;
  }
}

/** The provider has rejected the credentials, so no other call with them can succeed. */
export class CredentialsError extends FatalError {
  override name = 'CredentialsError';
}

/** An attempt got no whole reply. */
export class NoAnswerError extends OutageError {
  /** False if the provider can't have seen the request. */
  readonly hasLeft: boolean;

  constructor(message: string, hasLeft: boolean) {
    super(message);
    this.hasLeft = hasLeft;
  }
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

/** Whether the same request may well succeed later. */
export function isTransient(status: number): boolean {
  return status === 408 || status === 429 || (status >= 500 && status !== 501 && status !== 505);
}
