import { rmSync } from 'node:fs';
import { job, JobError, listExecutions, read, results, runJob, startJob } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { listSink, listSource, run, testStore, toArray } from '../support/flows.ts';
import { folder, query } from '../support/folder.ts';

function loader(definition = {}) {
  const { path, write, store } = folder();
  const load = (text, { file = 'in.csv', ...options } = {}) => {
    write(file, text);
    const build = () =>
      read(csv(path(file), { columns: { n: 'integer' } }), { chunk: 2 }).write(
        sql(`sqlite:${path('out.db')}`).table('t', { create: true }),
      );
    return run(build, { store, definition, ...options });
  };
  return { path, load, rows: () => query(path('out.db'), 'SELECT n FROM t').flat() };
}

test('a bad line fails the job by its place, and once mended the job resumes', async () => {
  const { load, rows, path } = loader();
  expect((await load('n\n1\n2\n3\nx\n5\n')).error?.message).toContain(
    `${path('in.csv')} line 5: n is 'x', which is not a whole number`,
  );
  expect(await load('n\n1\n2\n3\n4\n5\n')).toMatchObject({ status: 'completed', read: 3 });
  expect(rows()).toEqual([1, 2, 3, 4, 5]);
});

test('it does not resume if the committed part has changed, or the source points elsewhere', async () => {
  const { load, rows } = loader();
  await load('n\n1\n2\nx\n');
  expect(await load('n\n7\n2\n3\n')).toMatchObject({
    status: 'refused',
    error: { message: expect.stringMatching(/has changed before line 4.*--new-instance/) },
  });
  expect((await load('n\n1\n')).status).toBe('refused');
  expect((await load('n\n1\n2\n3\n', { file: 'other.csv' })).error?.message).toMatch(
    /but its source is now .*other\.csv/,
  );
  expect(rows()).toEqual([1, 2]);
});

test('a completed instance is passed over if its input is unchanged, and refused if not', async () => {
  const { load, rows } = loader();
  await load('n\n1\n\n');
  expect(await load('n\n1\n\n')).toMatchObject({ status: 'completed', completedBefore: true, written: 0 });
  expect(await load('n\n1\n\n2\n')).toMatchObject({
    status: 'refused',
    error: { message: expect.stringMatching(/has changed since\. Pass --new-instance .* job\(\{ identity \}\)/) },
  });
  expect(await load('n\n2\n', { newInstance: true })).toMatchObject({ status: 'completed', written: 1 });
  expect(rows()).toEqual([1, 2]);
});

test('it is refused too if nobody can tell whether the input has changed', async () => {
  const store = await testStore();
  const build = () => read(listSource([1])).write(listSink());
  await run(build, { store });
  expect((await run(build, { store })).error?.message).toContain('nothing tells whether list has changed');
});

test.each([
  ['params', [1]],
  ['content', [1, 2]],
  ['run', [1, 1, 2, 1]],
])("identity '%s' decides what a rerun means", async (identity, expected) => {
  const { load, rows } = loader({ identity });
  for (const text of ['n\n1\n', 'n\n1\n', 'n\n2\n', 'n\n1\n']) expect((await load(text)).status).toBe('completed');
  expect(rows()).toEqual(expected);
});

test('a sink whose marker disagrees with the store is refused, whichever was lost', async () => {
  const { load, rows, path } = loader();
  await load('n\n1\n');
  expect((await load('n\n1\n', { store: path('new-store.db') })).error?.message).toMatch(
    /counts 1 commits of this job, but the store .* counts 0.*--new-instance/,
  );
  expect(rows()).toEqual([1]);
  expect((await load('n\n1\n', { store: 'memory:' })).written).toBe(1);
  rmSync(path('out.db'));
  expect((await load('n\n1\n')).error?.message).toMatch(/counts 0 commits of this job, but the store .* counts 1/);
});

const withParams = job({
  name: 'params',
  params: z.object({ day: z.coerce.number(), region: z.string().default('north'), api_token: z.string().optional() }),
  nonIdentifying: ['api_token'],
  identity: 'params',
  build: ({ params }) => read(listSource([params.day])).write(listSink()),
});

test('parameters identify an instance whatever their order or spelling, and secret ones are not kept', async () => {
  const store = await testStore();
  const instanceOf = async (params) => (await runJob(withParams, { store, params })).instance;
  const first = await instanceOf({ day: '1', api_token: 'letmein' });
  expect(await instanceOf({ region: 'north', day: '01' })).toBe(first);
  expect((await toArray(listExecutions(store))).map(({ params }) => params)).toEqual([{ day: '1', api_token: '***' }]);
  expect(await instanceOf({ day: '2' })).not.toBe(first);
});

test.each([
  [{ day: '1', regoin: 'x' }, "there is no parameter 'regoin'. The job takes day, region, api_token"],
  [{}, "the parameter 'day' is missing: give it as day=VALUE"],
  [{ day: 'monday' }, "the parameter 'day' can't be 'monday'"],
])('the parameters %j are refused before an execution is made', async (params, message) => {
  const store = await testStore();
  expect(await startJob(withParams, { store, params }).finished).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining(message) },
  });
  await expect(runJob(withParams, { store, params })).rejects.toBeInstanceOf(JobError);
  expect(await toArray(listExecutions(store))).toEqual([]);
});

test('a job that has written to one sink does not go on, or count as done, with another', async () => {
  const { path, write, store } = folder();
  const load = (text, sink) =>
    run(() => read(csv(write('in.csv', text), { columns: { n: 'integer' } }), { chunk: 1 }).write(sink), { store });
  await load('n\n1\nx\n', results('r'));
  expect((await load('n\n1\n2\n', csv(path('out.csv')))).error?.message).toMatch(
    /has written to the results 'r', but its sink is now .*out\.csv/,
  );
  expect((await load('n\n1\n2\n', results('r'))).status).toBe('completed');
  expect((await load('n\n1\n2\n', results('other'))).status).toBe('refused');
});

test('a name in nonIdentifying that is no parameter is refused', async () => {
  const slip = job({
    name: 'slip',
    params: z.object({ attempt: z.string() }),
    nonIdentifying: ['atempt'] as never,
    build: () => read(listSource([1])).write(listSink()),
  });
  expect(await startJob(slip, { store: 'memory:', params: { attempt: '2' } }).finished).toMatchObject({
    status: 'refused',
    error: { message: "nonIdentifying names 'atempt', which is no parameter of the job" },
  });
});
