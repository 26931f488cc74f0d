import { OutageError, RefusedError } from 'millrace';
import { kindOf, messageOf } from 'millrace/kit';
import { CredentialsError } from '../status.ts';

/** A value, or a function that is asked each time. `tenant` is what `for()` was given, and empty without it. */
export type Secret = string | ((tenant: string) => string | undefined | PromiseLike<string | undefined>);

/** The refusal leaves the value out. */
export function secretOption(value: unknown, label: string): Secret {
  if (typeof value === 'string' || typeof value === 'function') return value as Secret;
  throw new RefusedError(`${label} must be text, or a function that returns it`);
}

/** Whatever goes wrong here is no fault of the message. */
export async function reveal(secret: Secret, tenant: string, name: string): Promise<string> {
  let value: unknown;
  try {
    value = typeof secret === 'string' ? secret : await secret(tenant);
  } catch (error) {
    const message = `the function for auth.${name} failed: ${messageOf(error)}`;
    throw kindOf(error) === 'outage' ? new OutageError(message) : new CredentialsError(message);
  }
  // A secret that is read from a file often comes with the editor's line break.
  if (typeof value === 'string') return value.replaceAll(/^\uFEFF|[\r\n]+$/g, '');
  throw new CredentialsError(`the function for auth.${name} returned no text${tenant && ` for the tenant ${tenant}`}`);
}
