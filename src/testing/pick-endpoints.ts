import { RefusedError } from '../core/errors.ts';
import { show } from '../core/show.ts';
import type { Endpoint } from '../jobs/trial/replace-channels.ts';

/**
 * The ids of the sources or sinks that a test means by `name`: a stage's id, a step's name, a part of the
 * identity, such as a table's or a file's name, or a branch's name. Whole words count before other parts.
 */
export function pickEndpoints(all: readonly Endpoint[], name: string, what: 'source' | 'sink'): string[] {
  const asWord = new RegExp(`(?<![\\w-])${name.replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&')}(?![\\w-])`);
  const tests: ((endpoint: Endpoint) => boolean)[] = [
    ({ id }) => id === name,
    ({ id }) => id.startsWith(`${name}/`),
    ({ identity }) => asWord.test(identity),
    ({ id }) => id.includes(`.${name}.`),
    ({ identity }) => identity.includes(name),
  ];
  const found = tests.map((fits) => all.filter(fits)).find((some) => some.length > 0) ?? [];
  // Several branches may write to the same results.
  if (found.length === 1 || (what === 'sink' && new Set(found.map(({ identity }) => identity)).size === 1))
    return found.map(({ id }) => id);
  throw new RefusedError(
    found.length === 0
      ? `no ${what} of the flow goes by ${show(name)}. It has ${listOf(all)}`
      : `more than one ${what} of the flow goes by ${show(name)}. Name one of ${listOf(found)}`,
  );
}

export function listOf(endpoints: readonly Endpoint[]): string {
  return endpoints.map(({ id, identity }) => `'${id}' (${identity})`).join(', ');
}
