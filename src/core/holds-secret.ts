import { encode } from './codec.ts';
import { isSecretName, redact } from './secrets.ts';

/** Whether a storable value, or any part of it, has a secret's name or holds text that would be masked. */
export function holdsSecret(name: string, value: unknown): boolean {
  // A secret may look like a number.
  return isSecretName(name) || isMasked(encode(value)) || hasSecretPart(value);
}

function hasSecretPart(value: unknown): boolean {
  if (typeof value === 'string') return isMasked(value);
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return false;
  if (value instanceof Set) return [...value].some(hasSecretPart);
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return entries.some(
    ([name, part]) => (typeof name === 'string' && isSecretName(name)) || hasSecretPart(name) || hasSecretPart(part),
  );
}

function isMasked(text: string): boolean {
  return redact(text) !== text;
}
