import { RefusedError } from '../../core/errors.ts';
import { fromExact, toExact } from '../../core/exact-json.ts';
import { redact } from '../../core/secrets.ts';

type TextChange = (text: string, path: string[]) => string;

function withTexts(json: unknown, change: TextChange, path: string[] = []): unknown {
  if (typeof json === 'string') return change(json, path);
  if (typeof json !== 'object' || json === null) return json;
  const entries = Object.entries(json).map(([key, child]) => [key, withTexts(child, change, [...path, key])] as const);
  return Array.isArray(json) ? entries.map(([, child]) => child) : Object.fromEntries(entries);
}

/** JSON with the secrets that this process knows masked in each of its texts. */
export function masked<Json>(json: Json): Json {
  const text = JSON.stringify(json);
  return redact(text) === text ? json : (withTexts(json, redact) as Json);
}

/** A message, as a reply has it. */
export function shown(message: unknown): unknown {
  return masked(toExact(message));
}

/** The message that a correction means. It was made from the masked original, so what is still masked in it is put back. */
export function corrected(correction: unknown, original: unknown): unknown {
  const exact = toExact(original);
  if (masked(exact) === exact) return fromExact(correction, 'message');
  const restored = withTexts(correction, (text, path) => {
    const before = path.reduce((json, key) => (json as Record<string, unknown> | null | undefined)?.[key], exact);
    if (typeof before === 'string' && redact(before) === text) return before;
    if (!text.includes('***')) return text;
    throw new RefusedError(
      `${['message', ...path].join('.')} has changed or moved, but still has *** in place of a secret. Leave it as it was, or write it out in full`,
    );
  });
  return fromExact(restored, 'message');
}
