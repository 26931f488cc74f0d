import { decode, encode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { isSecretName, redact } from '../../core/secrets.ts';
import type { StageAddress } from '../../core/stage-work.ts';

/** A worker builds the flow from its parameters and the outcomes of earlier steps, and a broker keeps them on its disk. */
export function refuseSecrets({ stage, params, place }: StageAddress): void {
  const values = decode(params);
  const fields = typeof values === 'object' && values !== null ? Object.entries(values) : [['params', values] as const];
  const [name] = fields.find(([field, value]) => holdsSecret(field, value)) ?? [];
  const what = name === undefined ? redact(place) !== place && "an earlier step's outcome" : `the parameter '${name}'`;
  if (what)
    throw new RefusedError(
      `${stage} is remote, so ${what} would go through the broker, but it holds a secret. Read that with env(), which each worker does for itself`,
    );
}

function holdsSecret(name: string, value: unknown): boolean {
  if (typeof value === 'string') return value !== '' && (isSecretName(name) || redact(value) !== value);
  if (value instanceof Uint8Array) return isSecretName(name);
  if (typeof value !== 'object' || value === null) return false;
  if (value instanceof Map || value instanceof Set) return isSecretName(name) || holdsSecret(name, encode(value));
  return Object.entries(value).some(([field, inner]) => holdsSecret(isSecretName(name) ? name : field, inner));
}
