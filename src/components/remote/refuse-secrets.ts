import { decode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { holdsSecret } from '../../core/holds-secret.ts';
import { redact } from '../../core/secrets.ts';
import type { StageAddress } from '../../core/stage-work.ts';

/** A worker builds the flow from its parameters and the outcomes of earlier steps, and a broker keeps them on its disk. */
export function refuseSecrets({ stage, params, place }: StageAddress): void {
  const values = decode(params);
  const fields = typeof values === 'object' && values !== null ? Object.entries(values) : [['params', values] as const];
  const [name] = fields.find(([field, value]) => value !== undefined && holdsSecret(field, value)) ?? [];
  const what = name === undefined ? redact(place) !== place && "an earlier step's outcome" : `the parameter '${name}'`;
  if (what)
    throw new RefusedError(
      `${stage} is remote, so ${what} would go through the broker, but it holds a secret. Read that with env(), which each worker does for itself`,
    );
}
