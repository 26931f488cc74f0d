import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { branch, parallel, pruneHistory, read, resetJob, rewindJob, job, sequence, step, task } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { planBench } from '../support/plans.ts';

async function setUp() {
  const { path, write, store } = folder();
  const db = () => sql(`sqlite:${path('out.db')}`);
  write('a.csv', 'n\n1\n2\n');
  write('b.csv', 'n\n3\n');
  return {
    ...(await planBench(store)),
    path,
    write,
    db,
    load: (name, options = {}) =>
      step(
        name,
        read(csv(path(`${name}.csv`), { columns: { n: 'integer' } }), { skip: { limit: 1 } }).write(
          db().table(name, { create: true }),
        ),
        options,
      ),
    rows: (table) => query(path('out.db'), `SELECT n FROM ${table}`).flat(),
  };
}

const refusal = (pattern) => ({ status: 'refused', error: { message: expect.stringMatching(pattern) } });

test('a plan has completed before while its files are unchanged, and what its own steps wrote is not its input', async () => {
  const { run, load, noting, db, write, calls, rows, store } = await setUp();
  const build = () =>
    sequence(
      noting('check'),
      load('a'),
      branch('more', () => true, { true: load('b') }),
      step('copy', read(db().table('a')).write(db().table('copy', { create: true }))),
      task('tidy', db().statement('DELETE FROM a')),
    );
  expect((await run(build)).status).toBe('completed');
  expect(await run(build)).toMatchObject({ status: 'completed', completedBefore: true });
  write('b.csv', 'n\n4\n');
  expect(await run(build)).toMatchObject(refusal(/b\.csv has changed since.*--new-instance/));
  write('b.csv', 'n\n3\n');
  await pruneHistory(store, { olderThan: 0 });
  expect((await run(build)).completedBefore).toBe(true);
  write('a.csv', 'n\n9\n');
  expect(await run(build)).toMatchObject(refusal(/a\.csv has changed since/));
  expect([calls, rows('copy')]).toEqual([['check'], [1, 2]]);
});

test('a rerun is refused where nothing can tell: only tasks, a list, or a file that a task has fetched', async () => {
  const { run, load, noting, write } = await setUp();
  const again = async (name, build, definition = {}) => {
    expect((await run(build, { definition: { name, ...definition } })).status).toBe('completed');
    return run(build, { definition: { name, ...definition } });
  };
  const fetching = () =>
    sequence(
      task('fetch', () => void write('b.csv', 'n\n3\n')),
      load('b'),
    );
  expect(await again('tasks', () => noting('vacuum'))).toMatchObject(
    refusal(/nothing tells whether the input of its tasks has changed/),
  );
  expect(
    await again('list', () => sequence(load('a'), step('l', read(listSource([1])).write(listSink())))),
  ).toMatchObject(refusal(/nothing tells whether list/));
  for (const identity of [undefined, 'content'])
    expect(await again(`fetching-${identity}`, fetching, { identity })).toMatchObject(
      refusal(/nothing tells whether what the task 'fetch' gives to 'b'/),
    );
});

test('by content, new files are new work and earlier ones are done, whichever branch they took', async () => {
  const { run, load, write, rows, noting } = await setUp();
  const build = () =>
    sequence(
      load('a'),
      branch('size', ({ outcome }) => outcome('a').read > 1, { true: load('b'), false: noting('small') }),
    );
  const wasDone = async (text) => (
    write('a.csv', text),
    (await run(build, { definition: { identity: 'content' } })).completedBefore
  );
  expect([
    await wasDone('n\n1\n2\n'),
    await wasDone('n\n7\n'),
    await wasDone('n\n1\n2\n'),
    await wasDone('n\n7\n'),
  ]).toEqual([false, false, true, true]);
  expect([rows('a'), rows('b')]).toEqual([[1, 2, 7], [3]]);
  expect(await run(() => noting('x'), { definition: { identity: 'content' } })).toMatchObject(
    refusal(/no step that always runs has one/),
  );
});

test('a plan does not resume past a step whose file has changed, but does if that has only grown or is gone', async () => {
  const { run, load, noting, broken, path, write } = await setUp();
  const build =
    (options = {}) =>
    () =>
      sequence(load('a', options), noting('z'));
  broken.add('z');
  await run(build());
  write('a.csv', 'n\n1\n5\n');
  expect(await run(build())).toMatchObject(refusal(/^step 'a' has completed, but .*a\.csv has changed.*always: true/));
  write('a.csv', 'n\n1\n2\n');
  appendFileSync(path('a.csv'), '3\n');
  expect((await run(build())).error!.message).toBe('z: z is broken');
  renameSync(path('a.csv'), path('archived.csv'));
  broken.clear();
  expect((await run(build())).status).toBe('completed');
});

test.each([2, { hash: 'n', count: 2 }] as const)(
  'a plan resumes past a step with the partitions %j, unless its file has changed',
  async (partitions) => {
    const { run, noting, broken, path, write } = await setUp();
    const sink = listSink();
    const build = (file) => () => sequence(step('a', read(csv(path(file)), { partitions }).write(sink)), noting('z'));
    broken.add('z');
    await run(build('a.csv'));
    broken.clear();
    expect(await run(build('b.csv'))).toMatchObject(
      refusal(/^step 'a' has completed, but .*its source is now .*b\.csv/),
    );
    write('a.csv', 'n\n1\n5\n');
    expect(await run(build('a.csv'))).toMatchObject(refusal(/^step 'a' has completed, but .*a\.csv has changed/));
    write('a.csv', 'n\n1\n2\n');
    expect(await run(build('a.csv'))).toMatchObject({ status: 'completed', read: 0 });
    expect(await run(build('a.csv'))).toMatchObject({ status: 'completed', completedBefore: true });
  },
);

test('nor past a step whose sink now points elsewhere', async () => {
  const { run, noting, broken, path } = await setUp();
  const build = (out) => () => sequence(step('a', read(csv(path('a.csv'))).write(csv(path(out)))), noting('z'));
  broken.add('z');
  await run(build('one.csv'));
  expect(await run(build('two.csv'))).toMatchObject(
    refusal(/step 'a' has completed, but the job has written to .*one\.csv/),
  );
});

test('two steps that write one table keep their markers apart, and a lost store repeats neither', async () => {
  const { run, db, path, rows } = await setUp();
  const into = (name) =>
    step(name, read(csv(path(`${name}.csv`), { columns: { n: 'integer' } })).write(db().table('t')));
  exec(path('out.db'), 'CREATE TABLE t (n INTEGER)');
  await run(() => parallel(into('a'), into('b')));
  expect(await run(() => parallel(into('a'), into('b')), { store: folder().store })).toMatchObject(
    refusal(/The store is new/),
  );
  expect(
    rows('t')
      .map(Number)
      .toSorted((a, b) => a - b),
  ).toEqual([1, 2, 3]);
});

test("a reset forgets every step's work, markers and dead letters", async () => {
  const { run, load, db, store, write, rows } = await setUp();
  write('a.csv', 'n\n1\nx\n');
  const build = () => sequence(load('a'), task('more', db().statement('INSERT INTO a VALUES (0)')));
  await run(build);
  const { instances } = await resetJob(store, job({ name: 'test', build }));
  expect(instances).toMatchObject([
    {
      completed: true,
      deadLetters: 1,
      markers: [expect.stringContaining('table a'), expect.stringContaining('a statement')],
    },
  ]);
  expect([await deadLetters(store), await store.state.scan({ from: 'work/', to: 'work0' }, 1)]).toEqual([[], []]);
  expect([(await run(build)).status, rows('a')]).toEqual(['completed', [1, 0, 1, 0]]);
});

test('a partitioned step is counted, found completed and reset as any other', async () => {
  const { run, db, store, path, load, noting, rows } = await setUp();
  const copy = () =>
    read(db().table('a', { key: ['n'] }), { partitions: { count: 2, threads: 1 } }).write(db().table('copy'));
  exec(path('out.db'), 'CREATE TABLE a (n INTEGER PRIMARY KEY); CREATE TABLE copy (n INTEGER)');
  const build = () => sequence(noting('first'), load('a'), step('copy', copy()));
  expect((await run(build)).steps![2]).toMatchObject({ status: 'completed', read: 2, written: 2 });
  expect((await run(build)).completedBefore).toBe(true);
  expect((await resetJob(store, job({ name: 'test', build }))).instances).toMatchObject([{ read: 4, written: 4 }]);
  exec(path('out.db'), 'DELETE FROM a');
  expect([(await run(build)).status, rows('copy').length]).toEqual(['completed', 4]);
});

test("a rewind moves the cursor of a step that hasn't completed", async () => {
  const { run, db, store, path, noting, broken } = await setUp();
  exec(path('out.db'), 'CREATE TABLE t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)');
  const sinks = { first: listSink(), second: listSink() };
  const copy = (name) => step(name, read(db().table('t', { incremental: { by: 'n' } })).write(sinks[name]));
  const build = () => sequence(copy('first'), noting('z'), copy('second'));
  const rewind = (source?) => rewindJob(store, job({ name: 'test', build }), { to: '3', source });
  broken.add('z');
  await run(build);
  await expect(rewind()).rejects.toThrow("several sources with a cursor: 'first/read'");
  await expect(rewind('first')).rejects.toThrow("the step 'first' has completed");
  await rewind('second');
  broken.clear();
  await run(build);
  expect([sinks.first.rows.length, sinks.second.rows]).toEqual([3, [{ n: 3 }]]);
});

test('a file that a step has written is read by the next, also after a resume', async () => {
  const { run, path, noting, broken } = await setUp();
  const copy = (from, to) => step(to, read(csv(path(from))).write(csv(path(to))));
  const build = () => sequence(copy('a.csv', 'mid.csv'), noting('z'), copy('mid.csv', 'end.csv'));
  broken.add('z');
  await run(build);
  broken.clear();
  await run(build);
  writeFileSync(path('mid.csv'), '');
  expect([(await run(build)).completedBefore, readFileSync(path('end.csv'), 'utf8')]).toEqual([true, 'n\n1\n2\n']);
});
