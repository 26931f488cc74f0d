import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';

/** A project whose flow fails each multiple of `every` for as long as the file `broken` is there. */
function project(store: string, flow: string, every = 3) {
  const { path, write } = folder();
  write('broken', '');
  write(
    'flow.js',
    `import { existsSync } from 'node:fs';
    import { setTimeout } from 'node:timers/promises';
    import { job, poll, read, sequence, step } from 'millrace';
    import { csv, jsonl, sql } from 'millrace/channels';
    const db = sql('sqlite:data.db');
    const input = csv('in.csv', { columns: { id: 'integer' } });
    const skip = { limit: 1000 };
    function check(row, { log }) {
      if (row.id % ${every} === 0 && existsSync('broken')) throw new RangeError('broken');
      return row;
    }
    export default job({ name: 'load', build: () => ${flow} });`,
  );
  exec(
    path('data.db'),
    'PRAGMA journal_mode = WAL; CREATE TABLE t (id CHECK (id > 0)); CREATE TABLE source (id INTEGER PRIMARY KEY)',
  );
  const options = { cwd: path(), env: { MILLRACE_STORE: store } };
  return {
    path,
    options,
    input: (lines: unknown[]) => write('in.csv', `id\n${lines.join('\n')}\n`),
    mend: () => rmSync(path('broken')),
    millrace: (...args: string[]) => cli(args, options),
    letters: (...args: string[]) => cli(['dead-letters', ...args], options),
    ids: () => query(path('data.db'), 'SELECT id FROM t ORDER BY id').flat(),
  };
}

test('letters are counted, shown, exported, corrected, replayed from another folder, and discarded', async () => {
  const { path, options, input, millrace, letters, ids } = project(
    folder().store,
    `read(input, { skip }).transform(check).write(db.table('t'))`,
  );
  input([1, 'two', 3, -4, '=5']);
  await millrace('run', 'flow.js');
  const [line, , , row] = jsonLines((await letters('load', '--json')).stdout);
  expect((await letters('count')).stdout).toMatch(/load +read +RecordError +2\n[^]*4 dead letters/);
  expect(JSON.parse((await letters('count', '--stage', 'write', '--json')).stdout)).toMatchObject({ count: 1 });
  const page = await letters('--limit', '1');
  expect([page.stdout, page.stderr]).toEqual([
    expect.stringContaining('in.csv line 3, at read'),
    expect.stringContaining(`--after load/${line.id}`),
  ]);
  expect(JSON.parse((await letters('show', row.id, '--json')).stdout)).toMatchObject({
    message: { id: -4 },
    phase: 'write',
  });
  await letters('export', 'load', '--output', 'rejects.csv');
  expect(readFileSync(path('rejects.csv'), 'utf8')).toContain(`,"'=5"\r\n`);

  await letters('correct', line.id, '--text', '2');
  expect(await letters('correct', row.id, '--set', 'di=4')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no field 'di', but has id"),
  });
  await letters('correct', row.id, '--set', 'id=4');
  expect(await letters('replay')).toMatchObject({ code: 2, stderr: expect.stringContaining('or pass --all') });
  mkdirSync(path('elsewhere'));
  const replay = await cli(['dead-letters', 'replay', 'load', '--json'], { ...options, cwd: path('elsewhere') });
  expect([replay.code, JSON.parse(replay.stdout)]).toMatchObject([1, { status: 'failed', replayed: 2, failed: 2 }]);
  expect(ids()).toEqual([1, 2, 4]);
  expect(await letters('replay', row.id)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('It may have been replayed or discarded'),
  });

  expect(await letters('discard', 'load')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('would remove 2 dead letters for good'),
  });
  expect(JSON.parse((await letters('discard', 'load', '--yes', '--json')).stdout)).toEqual({
    status: 'done',
    discarded: 2,
    replaying: 0,
  });
  expect((await letters()).stdout).toBe('There are no dead letters.\n');
}, 120_000);

describeStores((newStore) => {
  test('replays that run two at a time, and are killed, write each row once', async () => {
    const slowly = `async (row, { log }) => (existsSync('broken') || (log.info('calling'), await setTimeout(3)), row)`;
    const flow = `read(input, { skip }).transform(check).transform(${slowly}).queue('out').tap((copy) => copy.write(jsonl('out.jsonl'))).write(db.table('t'))`;
    const { path, options, input, mend, millrace, letters, ids } = project(await newStore(), flow, 2);
    input(range(400));
    await millrace('run', 'flow.js');
    mend();
    for (const life of [0, 40, 130, 250]) {
      const pair = [1, 2].map(() => launch(['dead-letters', 'replay', 'load'], options));
      await Promise.race(pair.map(({ said }) => said('calling')));
      await setTimeout(life);
      for (const { child } of pair) child.kill('SIGKILL');
      await Promise.all(pair.map(({ ended }) => ended));
    }
    expect(await letters('replay', 'load')).toMatchObject({ code: 0 });
    const files = readdirSync(path()).filter((name) => name.endsWith('.jsonl'));
    const written = files.flatMap((name) => jsonLines(readFileSync(path(name), 'utf8')).map(({ id }) => id));
    expect([ids(), written.toSorted((a, b) => a - b)]).toEqual([range(400), range(400)]);
    expect((await letters('--json')).stdout).toBe('');
  }, 180_000);

  test('a service in another process takes the letters, also if it is killed with the request', async () => {
    const flow = `poll(db.table('source', { incremental: { by: 'id' } }), { every: '50ms' }).transform(check).write(db.table('t'))`;
    const { path, options, mend, letters, ids } = project(await newStore(), flow);
    exec(path('data.db'), `INSERT INTO source VALUES (${range(7).join('), (')})`);
    const service = launch(['run', 'flow.js'], options);
    await vi.waitFor(async () => expect(jsonLines((await letters('--json')).stdout)).toHaveLength(2), 60_000);
    const [three] = jsonLines((await letters('--json')).stdout);
    mend();
    expect(await letters('replay', three.id)).toMatchObject({ code: 0, stdout: 'Replayed 1 dead letter.\n' });
    expect([ids(), service.child.exitCode]).toEqual([[1, 2, 3, 4, 5, 7], null]);

    service.child.kill('SIGSTOP');
    expect(await letters('replay', 'load', '--wait', '0s')).toMatchObject({
      code: 3,
      stdout: expect.stringContaining('has yet to take 1'),
    });
    service.child.kill('SIGKILL');
    await service.ended;
    launch(['run', 'flow.js'], options);
    await vi.waitFor(() => expect(ids()).toEqual(range(7)), 60_000);
  }, 180_000);

  test("a partition's letters are replayed into its own output, and into those that were consolidated", async () => {
    const flow = `sequence(step('load', read(input, { skip, partitions: { hash: 'id', count: 2 } }).transform(check)
      .tap((copy) => copy.write(jsonl('part-{partition}.jsonl'))).write(db.table('t', { atomic: true }))))`;
    const { path, input, mend, millrace, letters, ids } = project(await newStore(), flow);
    input([...range(12), -13, 'x']);
    expect(await millrace('run', 'flow.js')).toMatchObject({ code: 0 });
    const all = jsonLines((await letters('--step', 'load', '--json')).stdout);
    expect(new Set(all.map(({ partition }) => partition))).toEqual(new Set(['1', '2', '(all)']));
    await letters('correct', all.find(({ stage }) => stage === 'write').id, '--message', '{"id":13}');
    await letters('correct', all.find(({ stage }) => stage === 'read').id, '--text', '14');
    mend();
    expect(await letters('replay', 'flow.js')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Replayed 6 dead letters.'),
    });
    expect(ids()).toEqual(range(14));
    const beside = readdirSync(path()).filter((name) => /^part-[12]\.replay-.*\.jsonl$/.test(name));
    const written = beside.flatMap((name) => jsonLines(readFileSync(path(name), 'utf8')).map(({ id }) => id));
    expect([beside.length, written.toSorted((a, b) => a - b)]).toEqual([2, [3, 6, 9, 12, 14]]);
  }, 180_000);
});

test("--set keeps a field's type, and all digits of a time", async () => {
  const { input, millrace, letters } = project(
    folder().store,
    `read(input, { skip }).transform((row) => ({ ...row, at: new Date(0), big: 1n, on: true })).transform(check).write(db.table('t'))`,
  );
  input([3]);
  await millrace('run', 'flow.js');
  const [{ id }] = jsonLines((await letters('--json')).stdout);
  const wrong = {
    'id="3"': 'a number',
    'id=9007199254740993': 'a number',
    'id=0.12345678901234567891': 'a number',
    'at=2026-02-30': 'a time with its zone',
  };
  for (const [field, expected] of Object.entries(wrong))
    expect(await letters('correct', id, '--set', field)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`must be ${expected}`),
    });
  const fields = ['id=null', 'at=2026-01-31T08:00:00.123456Z', 'big=2', 'on=false'];
  const { stdout } = await letters('correct', id, '--json', ...fields.flatMap((field) => ['--set', field]));
  expect(JSON.parse(stdout).message).toEqual({
    id: null,
    at: { $: ['date', '2026-01-31T08:00:00.123456Z'] },
    big: { $: ['bigint', '2'] },
    on: false,
  });
}, 60_000);

test('a store that was restored to before a replay refuses to repeat it, and lets its letters be discarded', async () => {
  const files = folder();
  const { input, mend, millrace, letters, ids } = project(
    files.store,
    `read(input, { skip }).transform(check).write(db.table('t'))`,
  );
  input([1, 3, 6]);
  await millrace('run', 'flow.js');
  exec(files.store, `VACUUM INTO '${files.path('backup.db')}'`);
  mend();
  await letters('replay', 'load');
  const restored = ['--store', files.path('backup.db')];
  for (const _ of range(2))
    expect(await letters('replay', 'load', ...restored)).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('The store is new, or older than the sink'),
    });
  expect((await letters('discard', 'load', '--yes', ...restored)).stdout).toBe('Discarded 2 dead letters.\n');
  expect(ids()).toEqual([1, 3, 6]);
}, 60_000);
