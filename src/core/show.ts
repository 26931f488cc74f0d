import { inspect } from 'node:util';
import { redact } from './secrets.ts';

const LONGEST = 300;

/** A value as it is quoted in an error: on one line, and cut short. It is masked first, so no secret is cut in two. */
export function show(value: unknown): string {
  const text = redact(inspect(value, { depth: 2, breakLength: Infinity, compact: true, maxArrayLength: 50 }));
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
}
