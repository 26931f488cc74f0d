import { RefusedError } from '../core/errors.ts';
import { isSecretName } from '../core/secrets.ts';
import type { Endpoint } from '../jobs/trial/replace-channels.ts';
import type { JobParts } from './job-parts.ts';

/** A made-up address or secret does no harm, but a made-up threshold would change what the flow does. */
export function refuseNeededVariables(standIns: Record<string, string>, { sources, sinks }: JobParts): void {
  const places = [...sources, ...sinks].map(({ identity }) => identity).join('\n');
  const isHarmless = (name: string, value: string): boolean =>
    value.includes('.invalid') || isSecretName(name) || places.includes(`$${name}`);
  const [needed] = Object.entries(standIns).find(([name, value]) => !isHarmless(name, value)) ?? [];
  if (needed !== undefined)
    throw new RefusedError(`the job needs the variable ${needed}. Give it to the test as env: { ${needed}: '…' }`);
}

/** For a source that is about to be read for real. */
export function refuseMadeUpPlace({ id, identity }: Endpoint, standIns: Record<string, string>): void {
  const isInIdentity = (name: string, value: string): boolean =>
    identity.includes(URL.parse(value)?.host ?? `$${name}`);
  const [name] = Object.entries(standIns).find((standIn) => isInIdentity(...standIn)) ?? [];
  if (name === undefined) return;
  throw new RefusedError(
    `the source '${id}' (${identity}) has nothing to read, because ${name} is not set. Give the test input: { '${id}': […] }, or env: { ${name}: '…' }`,
  );
}
