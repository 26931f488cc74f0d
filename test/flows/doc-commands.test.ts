import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { blocksOf, pages } from '../support/examples.ts';
import { folder, root } from '../support/folder.ts';

const blocks = pages.flatMap((page) => [...blocksOf(page, 'sh'), ...blocksOf(page, '')]);

/** What the manual shows a command to print. */
function shownFor(command) {
  const block = blocks.find((each) => each.startsWith(`$ ${command}`))!;
  return block.slice(block.indexOf('\n') + 1);
}

test("the manual's command lines name real commands, and options that those have", async () => {
  const lines = blocks.flatMap((block) => [
    ...block.matchAll(/(?:^|\$ |npx |-- |dist\/)(?:millrace|cli\.js) ((?:dead-letters )?[a-z][\w-]*)([^#|\n]*)/gm),
  ]);
  const commands = new Set(lines.map(([, command]) => command!));
  expect([...commands]).toEqual(expect.arrayContaining(['init', 'run', 'k8s', 'dead-letters correct']));
  for (const command of commands) {
    const { stdout } = await cli([...command.split(' '), '--help']);
    expect(stdout).toContain(`Usage: millrace ${command} `);
    const used = lines.flatMap(([, each, rest]) => (each === command ? (rest!.match(/--[\w-]+/g) ?? []) : []));
    const known: string[] = stdout.match(/--[\w-]+/g)!;
    expect([command, used.filter((option) => !known.includes(option))]).toEqual([command, []]);
  }
}, 120_000);

test('check and k8s print what the manual shows', async () => {
  const env = { DATABASE_URL: undefined, GEOCODER_URL: undefined };
  const checked = await cli(['check', 'flows/geocode.ts'], { env });
  expect(`${checked.stdout}\n${checked.stderr}`.replace(/\n+/g, '\n')).toBe(
    shownFor('millrace check').replace(/\n+/g, '\n'),
  );

  const { stdout } = await cli('k8s flows/geocode.ts --image example.com/flows:1 --store postgres://'.split(' '), {
    env,
  });
  const [start] = shownFor('npx millrace k8s').split('…');
  expect(stdout.slice(0, start!.length)).toBe(start);
});

test('a dry run and a reset print what the manual shows', async () => {
  const { path, write } = folder();
  write('people.csv', 'Ada,Lovelace\nAlan,Turing\nGrace,Hopper\n');
  const options = {
    cwd: path(),
    env: { MILLRACE_STORE: path('store.db'), MILLRACE_LOG_LEVEL: 'warn', DATABASE_URL: 'sqlite:people.db' },
  };
  const run = ['run', join(root, 'flows/people.ts'), 'file=people.csv'];
  const printed = async (args) => {
    const { stdout, stderr } = await cli(args, options);
    return (stdout + stderr).replaceAll(path(), '/srv/app').replace(/after [\w.]+:/, 'after 36ms:');
  };

  expect(await printed([...run, '--dry-run', '--limit', '2'])).toBe(shownFor('millrace run flows/people.ts'));
  await cli(run, options);
  expect(await printed(['reset', 'people'])).toContain(shownFor('millrace reset').replace('Go ahead? [y/N]\n', ''));
});
