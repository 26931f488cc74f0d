import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { folder, query, root } from '../../support/folder.ts';

const readJson = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));

/** What `npm ci --omit=dev` would install. That would compile better-sqlite3, as scripts/check-image does. */
const installed = Object.entries<{ dev?: boolean; devOptional?: boolean }>(readJson('package-lock.json').packages)
  .filter(([path, { dev, devOptional }]) => path && !dev && !devOptional && existsSync(join(root, path)))
  .map(([path]) => path);

/** Leaving these out only saves time. */
const NOT_RUN = /node_modules\/(?:rxjs$|.*\.(?:[cm]?ts|map|md|[acho])$)|\.d\.ts$/;

test("the image's entry point runs a TypeScript flow as its user, with mounted secrets and nothing writable but the data", () => {
  const { path, write } = folder();
  const dockerfile = readFileSync(join(root, 'deploy/Dockerfile'), 'utf8');
  const program = JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)![1]!).at(-1);
  const [uid, gid] = /^USER ([1-9]\d*):(\d+)$/m.exec(dockerfile)!.slice(1).map(Number);
  const filter = (from) => !NOT_RUN.test(from);
  const copy = (from, to) =>
    cpSync(join(root, from), path(`app/${to}`), { recursive: true, dereference: true, filter });
  for (const each of installed) copy(each, each);
  for (const name of ['dist', 'package.json']) copy(name, `node_modules/millrace/${name}`);
  copy('flows/people.ts', 'flows/people.ts');
  cpSync(process.execPath, path('app/node'));
  mkdirSync(path('data'));
  write('people.csv', 'Ada,Lovelace\n');
  const env = {
    HOME: path('app'),
    TMPDIR: path('app/flows'),
    MILLRACE_STORE_FILE: write('store', `sqlite:${path('data/store.db')}\n`),
    DATABASE_URL_FILE: write('database', `sqlite:${path('data/people.db')}\n`),
  };
  execFileSync('chmod', ['-R', 'a+rX,a-w', path()]);
  onTestFinished(() => {
    execFileSync('chmod', ['-R', 'u+w', path()]);
    rmSync(path('app'), { recursive: true });
  }, 60_000);
  chmodSync(path('data'), 0o777);

  const entry = join('node_modules/millrace', readJson('package.json').bin[program]);
  const args = [entry, 'pod', 'flows/people.ts', `file=${path('people.csv')}`, '--launch=first'];
  const user = process.getuid!() === 0 && { uid, gid };
  const { status, stderr } = spawnSync(path('app/node'), args, { cwd: path('app'), env, encoding: 'utf8', ...user });
  expect({ status, stderr }).toMatchObject({ status: 0 });
  expect(query(path('data/people.db'), 'SELECT first_name FROM people')).toEqual([['Ada']]);
});
