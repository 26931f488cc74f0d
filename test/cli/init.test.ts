import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { initProject } from 'millrace';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { folder, root } from '../support/folder.ts';

const FILES = [
  'flows/totals.ts',
  'input/orders.csv',
  'test/totals.test.ts',
  'millrace-0.1.0.tgz',
  'package.json',
  'tsconfig.json',
  '.gitignore',
];

const manifestIn = (path) => JSON.parse(readFileSync(join(path, 'package.json'), 'utf8'));

const runIn = (cwd, program, ...args) =>
  promisify(execFile)(program, args, {
    cwd,
    env: { ...process.env, MILLRACE_STORE: '', MILLRACE_RESULTS: '', npm_config_update_notifier: 'false' },
  });

/** Stands in for `npm install`: unpacks the project's own Millrace, and links what the two declare, and no optional driver. */
async function install(project) {
  const modules = join(project, 'node_modules');
  const { millrace, ...others } = manifestIn(project).dependencies;
  mkdirSync(join(modules, '.bin'), { recursive: true });
  await runIn(project, 'tar', '-xzf', millrace.replace(/^file:/, ''), '-C', modules);
  renameSync(join(modules, 'package'), join(modules, 'millrace'));
  const { dependencies, bin } = manifestIn(join(modules, 'millrace'));
  for (const name of Object.keys({ ...others, ...manifestIn(project).devDependencies, ...dependencies })) {
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(join(root, 'node_modules', name), join(modules, name));
  }
  symlinkSync(join(modules, 'millrace', bin.millrace), join(modules, '.bin/millrace'));
  symlinkSync(join(root, 'node_modules/.bin/tsc'), join(modules, '.bin/tsc'));
}

test('a new project passes its own test, runs, and can make another', { timeout: 180_000 }, async () => {
  const cwd = folder().path();
  const project = join(cwd, "new/Ada's $HOME");
  const { code, stdout } = await cli(['init', "new/Ada's $HOME"], { cwd });
  expect(code).toBe(0);
  for (const text of [project, ...FILES, 'npm install', 'npm test', 'npm start']) expect(stdout).toContain(text);
  expect(manifestIn(project).dependencies.millrace).toBe('file:millrace-0.1.0.tgz');

  await install(project);
  expect((await runIn(project, 'npm', 'test')).stdout).toMatch(/pass 2\n. fail 0\n/);
  await runIn(project, 'npm', 'start');
  expect(readFileSync(join(project, 'output/totals.csv'), 'utf8').trim().split(/\r?\n/)).toEqual([
    'customer,orders,cents',
    'North Mill,2,15500',
    'Weir Bakery,2,5750',
  ]);

  await runIn(project, 'node_modules/.bin/millrace', 'init', join(cwd, 'second'));
  for (const file of FILES.filter((path) => !path.endsWith('.tgz')))
    expect(readFileSync(join(cwd, 'second', file), 'utf8')).toBe(readFileSync(join(project, file), 'utf8'));
  expect(existsSync(join(cwd, 'second/millrace-0.1.0.tgz'))).toBe(true);
});

test('a folder that has one of the files is left as it is', async () => {
  const { path } = folder();
  symlinkSync(path('absent'), path('.gitignore'));
  const { code, stderr } = await cli(['init'], { cwd: path() });
  expect([code, stderr]).toEqual([
    2,
    `error: ${path()} already has package.json, .gitignore, so nothing was written. Name a new folder\n`,
  ]);
  expect(readdirSync(path())).toEqual(['.gitignore', 'node_modules', 'package.json']);
  expect(manifestIn(path())).toEqual({ type: 'module' });
});

test('a file in the place of a folder is refused', async () => {
  const { path } = folder();
  await expect(initProject(path('package.json/shop'))).rejects.toThrow(`${path('package.json')} is a file, but`);
});

test('nothing is written if the package cannot be packed', async () => {
  const { path } = folder();
  const { code, stderr } = await cli(['init', 'shop'], { cwd: path(), env: { PATH: path() } });
  expect([code, existsSync(path('shop'))]).toEqual([1, false]);
  expect(stderr).toMatch(/^error: Millrace can't be packed for the project: .*npm pack/);
});

test('a parameter that is given as an option is told how to be written', async () => {
  const { code, stderr } = await cli(['run', 'flows/people.ts', '--file', 'people.csv']);
  expect(code).toBe(2);
  expect(stderr).toContain("give a job's parameters as name=value");
});

test('a driver whose install script has not run is named, with the way to run it', async () => {
  const { path, write } = folder();
  const preload = write(
    'no-binary.cjs',
    "require.extensions['.node'] = () => { throw Object.assign(new Error(), { code: 'MODULE_NOT_FOUND' }); };",
  );
  const { code, stderr } = await cli(['status', '--store', write('store.db', '')], {
    cwd: path(),
    env: { NODE_OPTIONS: `--require ${preload}` },
  });
  expect(code).toBe(2);
  expect(stderr).toMatch(/^error: the SQLite driver has no binary, .* npm rebuild better-sqlite3\n$/);
});
