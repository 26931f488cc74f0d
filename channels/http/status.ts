import { FatalError, RecordError } from 'millrace';

/** The provider refused one call for what it asked. Catch it to handle a status such as 404 yourself. */
export class HttpError extends RecordError {
  override name = 'HttpError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Whether the same request may well succeed later. */
export function isTransient(status: number): boolean {
  return status === 408 || status === 429 || (status >= 500 && status !== 501 && status !== 505);
}

/** The provider has rejected the credentials, so no other call with them can succeed. */
export class CredentialsError extends FatalError {
  override name = 'CredentialsError';
}
