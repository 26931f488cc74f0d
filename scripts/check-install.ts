// Installs Millrace outside the checkout, from `npm pack` and from the git URL of its last commit, and each time runs
// flows/geocode.ts and a project from `millrace init`. It needs the registry, and takes some minutes for each Node:
//   npx jiti scripts/check-install.ts [PATH/TO/bin/node…]
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Group } from 'millrace';
import type { Customer, Place } from '../flows/geocode.ts';
import manifest from '../package.json' with { type: 'json' };
import { addressesOf, seedCustomers } from './seed-customers.ts';
import { placeAt, startStandInGeocoder } from './stand-in-geocoder.ts';

type Run = (cwd: string, ...command: [string, ...string[]]) => Promise<string>;

const CUSTOMERS = 50;

const NODE_WARNING = /^(?:# )?\(node:\d+\)/m;

const checkout = new URL('..', import.meta.url);
const work = mkdtempSync(join(tmpdir(), 'millrace-install-'));
process.on('exit', () => rmSync(work, { recursive: true, force: true }));
/** Where better-sqlite3's install script looks for its binary first. Name a folder to keep it between runs. */
const binaries = process.env.npm_config_better_sqlite3_local_prebuilds ?? join(work, 'binaries');

await runnerFor(process.execPath)(fileURLToPath(checkout), 'npm', 'pack', '--pack-destination', work);
const ways = { tarball: join(work, `millrace-${manifest.version}.tgz`), git: `git+${checkout.href}` };

for (const node of process.argv.length > 2 ? process.argv.slice(2) : [process.execPath]) {
  const run = runnerFor(resolve(node));
  const version = (await run(work, 'node', '--version')).trim();
  for (const [way, spec] of Object.entries(ways)) {
    console.log(`Node ${version}, from the ${way}`);
    const project = mkdtempSync(join(work, 'project-'));
    writeFileSync(join(project, 'package.json'), JSON.stringify({ allowScripts: { 'better-sqlite3': true } }));
    await run(project, 'npm', 'install', spec);
    await keepBinary(run, project);
    await checkGeocode(resolve(node), project);
    console.log('  flows/geocode.ts has the right results');
    await checkNewProject(run, project);
    console.log('  a new project installs, passes its test and runs');
  }
}

/** Runs commands with that Node and its npm. One that fails, or in which Node warns, ends the check. npm's warnings are shown. */
function runnerFor(node: string, variables: Record<string, string> = {}): Run {
  const env = {
    ...process.env,
    PATH: dirname(node) + delimiter + process.env.PATH,
    MILLRACE_STORE: '',
    MILLRACE_RESULTS: '',
    npm_config_nodedir: dirname(dirname(node)),
    npm_config_better_sqlite3_local_prebuilds: binaries,
    ...variables,
  };
  return async (cwd, program, ...args) => {
    const { stdout, stderr } = await promisify(execFile)(program, args, { cwd, env });
    assert.doesNotMatch(stdout + stderr, NODE_WARNING);
    // npm doesn't know the two settings above, which are for install scripts.
    for (const warning of stderr.match(/^npm warn (?!Unknown \w+ config).+/gm) ?? []) console.log(`  ${warning}`);
    return stdout;
  };
}

/** Compiling takes minutes, so the later installs of one Node get the binary of its first. */
async function keepBinary(run: Run, project: string): Promise<void> {
  const name = await run(
    project,
    'node',
    '--print',
    "`better-sqlite3-v${require('better-sqlite3/package.json').version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`",
  );
  const archive = join(binaries, name.trim());
  if (existsSync(archive)) return;
  mkdirSync(binaries, { recursive: true });
  await run(join(project, 'node_modules/better-sqlite3'), 'tar', '-czf', archive, 'build/Release/better_sqlite3.node');
}

async function checkGeocode(node: string, project: string): Promise<void> {
  seedCustomers(join(project, 'shop.db'), CUSTOMERS);
  copyFileSync(join(project, 'node_modules/millrace/flows/geocode.ts'), join(project, 'geocode.ts'));
  const provider = await startStandInGeocoder({ perSecond: 50, longestReply: 20 });
  const run = runnerFor(node, { DATABASE_URL: 'sqlite:shop.db', GEOCODER_URL: provider.url });
  await run(project, 'node_modules/.bin/millrace', 'run', 'geocode.ts', '--drain').finally(() => provider.close());
  const lines = (await run(project, 'node_modules/.bin/millrace', 'results', 'geocoded')).trim().split('\n');
  assert.deepEqual(
    lines.map((line) => (JSON.parse(line) as Group<Customer, Place[]>).parts),
    Array.from({ length: CUSTOMERS }, (_, index) => addressesOf(index + 1).map((address) => [placeAt(address)])),
  );
}

async function checkNewProject(run: Run, maker: string): Promise<void> {
  const project = mkdtempSync(join(work, 'new-'));
  await run(maker, 'node_modules/.bin/millrace', 'init', project);
  rmSync(maker, { recursive: true });
  for (const command of ['install', 'test', 'start']) await run(project, 'npm', command);
  assert.match(readFileSync(join(project, 'output/totals.csv'), 'utf8'), /^North Mill,2,15500\r?$/m);
}
