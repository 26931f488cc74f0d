import { hash } from 'node:crypto';
import { toJson } from 'millrace/kit';

/** A short name for a JSON value. */
export function digestOf(value: unknown): string {
  return hash('sha1', toJson(value), 'base64url').slice(0, 16);
}
