import { RefusedError } from '../core/errors.ts';

/** Covers the tables or collections, the layout of the keyspace and the values in it. */
export const FORMAT_VERSION = 1;

/** `what` is like `the store jobs.db`. */
export function checkFormat(version: unknown, what: string): void {
  if (version === FORMAT_VERSION) return;
  throw new RefusedError(
    `${what} has format version ${String(version)}, but this Millrace reads only up to version ${FORMAT_VERSION}. Upgrade Millrace`,
  );
}

export function noStoreAt(location: string): RefusedError {
  return new RefusedError(
    `there is no store at ${location}. Run a job first, or name its store with --store or MILLRACE_STORE`,
  );
}
