import { readdirSync, renameSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { cli, launch } from '../../support/cli.ts';
import { lines, plant, tree } from '../../support/files.ts';
import { range } from '../../support/flows.ts';
import { folder, query } from '../../support/folder.ts';

/** Kills each run a little after it has made progress, until one ends by itself. Returns how many it killed. */
async function killUntilDone(args, options, progress: () => unknown) {
  for (let kills = 0; ; kills++) {
    const before = progress();
    const { child, ended } = launch(args, options);
    while (kills < 5 && child.exitCode === null && progress() === before) await setTimeout(2);
    await setTimeout(kills * 7);
    if (kills < 5) child.kill('SIGKILL');
    const { code, signal, stderr } = await ended;
    if (signal) continue;
    expect(code === 0 || stderr).toBe(true);
    return kills;
  }
}

test('the inbox flow loads and moves each file once, however it is killed', async () => {
  const { path } = folder();
  const text = (file) =>
    `order_id,ordered_on,customer,amount\n${range(1500)
      .map((n) => `${file}-${n},2026-01-31,c,1.50\n`)
      .join('')}`;
  const inbox = plant(path('inbox'), Object.fromEntries(range(40).map((file) => [`${file}.csv`, text(file)])));
  const args = [
    'run',
    'flows/inbox.ts',
    `folder=${inbox}`,
    'stableFor=20ms',
    '--drain',
    '--store',
    `sqlite:${path('store.db')}`,
  ];
  const waiting = () => readdirSync(inbox).filter((name) => name.endsWith('.csv')).length;
  expect(await killUntilDone(args, { env: { DATABASE_URL: `sqlite:${path('orders.db')}` } }, waiting)).toBeGreaterThan(
    1,
  );
  expect(query(path('orders.db'), 'SELECT count(*), count(DISTINCT order_id) FROM orders')).toEqual([[60_000, 60_000]]);
  expect(query(path('orders.db'), "SELECT file, line FROM orders WHERE order_id = '7-1'")).toEqual([
    [`${inbox}/7.csv`, 2],
  ]);
  expect([waiting(), readdirSync(`${inbox}/done`).length]).toEqual([0, 40]);
});

test.each([
  ['rolled', '{n}.csv.gz', { roll: { size: '20kB' } }],
  ['split', '{key}.csv', { splitBy: 'key' }],
  ['rolled and split', '{key}-{n}.csv', { splitBy: 'group', roll: { count: 700 }, checksum: '{name}.md5' }],
])(
  '%s output has the same bytes after kills, and no file comes twice to one who takes them',
  async (_, name, options) => {
    const { path, write } = folder();
    write('in.jsonl', lines(range(40_000).map((n) => ({ n, key: n % 401, group: n % 3, text: `é${n * 7919}` }))));
    const module = write(
      'flow.js',
      `import { job, read } from 'millrace';
     import { csv, jsonl } from 'millrace/channels';
     const { OUT, CHUNK } = process.env;
     const sink = () => csv(OUT + '/${name}', ${JSON.stringify(options)});
     export default job({ name: OUT, build: () => read(jsonl('in.jsonl'), { chunk: Number(CHUNK) }).write(sink()) });`,
    );
    await cli(['run', module], { cwd: path(), env: { OUT: 'clean', CHUNK: '10000' } });
    const [out, taken] = [plant(path('killed'), {}), plant(path('taken'), {})];
    const names: string[] = [];
    function take() {
      for (const file of readdirSync(out).filter((found) => !found.startsWith('.'))) {
        renameSync(`${out}/${file}`, `${taken}/${file}`);
        names.push(file);
      }
      return names.length;
    }
    expect(
      await killUntilDone(['run', module], { cwd: path(), env: { OUT: 'killed', CHUNK: '450' } }, take),
    ).toBeGreaterThan(0);
    take();
    const hex = (bytes) => bytes.toString('hex');
    expect(names.toSorted()).toEqual(readdirSync(path('clean')).toSorted());
    expect(tree(taken, hex)).toEqual(tree(path('clean'), hex));
    expect(readdirSync(out)).toEqual([]);
  },
);
