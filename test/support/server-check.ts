import { findProgram } from '../../scripts/servers/programs.ts';
import { isInstalled, RECIPES, type ServerKind } from '../../scripts/servers/recipes.ts';

const variableOf = (kind) => `MILLRACE_TEST_${kind.toUpperCase().replace('-', '_')}_URL`;

/** A URL alone would not let the tests in to these. */
const isAlwaysOwn = (kind) => ['sftp', 's3', 'prometheus', 'pushgateway', 'pgbouncer'].includes(kind);

export const givenUrl = (kind: ServerKind) => (!isAlwaysOwn(kind) && process.env[variableOf(kind)]) || undefined;

export const chromiumPath = findProgram('chromium');

/** Run by vitest before all tests. It returns what to run after them, which says what was skipped. */
export function setup() {
  const lines = (Object.keys(RECIPES) as ServerKind[])
    .filter((kind) => !isInstalled(kind))
    .map((kind) =>
      givenUrl(kind)
        ? `Skipped: the tests that crash ${kind}. To get it, run scripts/install-servers.`
        : `Skipped: the tests on ${kind}. To get it, run scripts/install-servers${isAlwaysOwn(kind) ? '' : `, or set ${variableOf(kind)}`}.`,
    );
  if (!chromiumPath) lines.push('Skipped: the tests in Chromium. To get it, run scripts/install-servers.');
  if (lines.length > 0 && process.env.MILLRACE_TEST_NO_SKIP) throw new Error(lines.join('\n'));
  return () => lines.forEach((line) => console.warn(line));
}
