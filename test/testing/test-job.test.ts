import { existsSync, readFileSync } from 'node:fs';
import { env, from, job, poll, read, results } from 'millrace';
import { csv, jsonl, mongo, sql } from 'millrace/channels';
import { fakeApi, startTestJob, testJob } from 'millrace/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import geocode from '../../flows/geocode.ts';
import people from '../../flows/people.ts';
import { range } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';

const jobOf = (build) => job({ name: 'test', build });
const DAY = 86_400_000;

test('a flow module is tested as it is, with no database, file or variable', async () => {
  const input = [{ first_name: 'Ada', last_name: 'Lovelace' }];
  const { output, outputOf, summary } = await testJob(people, { input, params: { file: 'absent.csv' } });
  expect([output, outputOf('people'), summary.status]).toEqual([input, input, 'completed']);
  expect(() => outputOf('orders')).toThrow("no sink of the flow goes by 'orders'. It has 'write' (table people of");
});

test('a polling service drains its input through a fake API', async () => {
  const geocoder = await fakeApi({ routes: { 'GET /search': ({ query }) => [{ display_name: query.q }] } });
  onTestFinished(() => geocoder.close());
  const customer = { id: 1, billing_address: 'Mill Lane 1', shipping_address: null };
  const { output, summary } = await testJob(geocode, { input: [customer], env: { GEOCODER_URL: geocoder.url } });
  expect([output, summary.status]).toEqual([
    [{ original: customer, parts: [[{ display_name: 'Mill Lane 1' }]] }],
    'drained',
  ]);
});

test('the real store, results and sinks are not touched', async () => {
  const { path } = folder();
  vi.stubEnv('MILLRACE_STORE', path('store.db'));
  vi.stubEnv('MILLRACE_RESULTS', 'not even a URL');
  const { output } = await testJob(jobOf(() => read(from([1])).write(jsonl(path('out.jsonl')))));
  expect([output, existsSync(path('store.db')), existsSync(path('out.jsonl'))]).toEqual([[1], false, false]);
});

test('a source with no input is read from its place, and a sink may be written for real', async () => {
  const { path, write } = folder();
  const flow = jobOf(() => read(csv(write('in.csv', 'n\n1\n'))).write(jsonl(path('out.jsonl'))));
  const { outputOf } = await testJob(flow, { realSinks: ['out.jsonl'] });
  expect(readFileSync(path('out.jsonl'), 'utf8')).toBe('{"n":"1"}\n');
  expect(() => outputOf('write')).toThrow('is one of the realSinks');
});

test("a day's delay and an hour's backoff pass in virtual time", async () => {
  let calls = 0;
  const flaky = (n) => (calls++ === 0 ? Promise.reject(new Error('not yet')) : n);
  const retry = { maxAttempts: 2, backoff: '1h', maxBackoff: '1h' };
  const { output, elapsed } = await testJob(
    jobOf(() =>
      read(from([1]))
        .delay('1d')
        .transform(flaky, { retry })
        .write(results('out')),
    ),
  );
  expect(output).toEqual([1]);
  expect(elapsed).toBeGreaterThan(DAY);
  expect(elapsed).toBeLessThanOrEqual(DAY + 3_600_000);
});

test('a job that fails rejects with its cause, unless it may fail', async () => {
  const flow = jobOf(() =>
    read(csv('absent.csv'))
      .transform((n: unknown) => (n === 2 ? Promise.reject(new Error('no twos')) : n))
      .write(results('out')),
  );
  await expect(testJob(flow, { input: [1, 2] })).rejects.toThrow(/input record 2.*no twos/);
  expect((await testJob(flow, { input: [1, 2], mayFail: true })).summary.status).toBe('failed');
});

test('a service goes on past a bad record, and results refuse what they could not store', async () => {
  const flow = jobOf(() =>
    poll(mongo(env('EVENTS')).changes('events'))
      .transform((n: unknown) => (n === 2 ? () => {} : n))
      .write(results('out')),
  );
  const { output, deadLetters } = await testJob(flow, { input: [1, 2, 3] });
  expect([output, deadLetters.map(({ place, stage }) => [place, stage])]).toEqual([
    [1, 3],
    [['input record 2', 'write']],
  ]);
});

test('each of several sources gets its input by name', async () => {
  const flow = jobOf(() => {
    const db = sql(`sqlite:${folder().path('absent.db')}`);
    const [orders, lines] = [read(db.table('orders')), read(db.table('orders_lines'))];
    return orders.join(lines, { on: { left: 'id', right: 'order' } }).write(results('out'));
  });
  const { output } = await testJob(flow, { input: { orders: [{ id: 1 }, { id: 2 }], orders_lines: [{ order: 2 }] } });
  expect(output).toMatchObject([{ left: { id: 2 }, right: { order: 2 } }]);
  await expect(testJob(flow, { input: [] })).rejects.toThrow('the flow has several sources, so name each');
  await expect(testJob(flow, { input: { order: [] } })).rejects.toThrow(
    "more than one source of the flow goes by 'order'",
  );
});

test('a variable that decides what the flow does must be given, and holds while it runs', async () => {
  const flow = jobOf(() => {
    const least = Number(env('LEAST'));
    return read(jsonl<number>(env('INPUT_PATH')))
      .filter((n) => n >= least)
      .transform((n) => env('PREFIX') + n)
      .write(results('out'));
  });
  await expect(testJob(flow, { input: [1] })).rejects.toThrow(
    "the job needs the variable LEAST. Give it to the test as env: { LEAST: '…' }",
  );
  expect((await testJob(flow, { input: [1, 2], env: { LEAST: '2', PREFIX: '#' } })).output).toEqual(['#2']);
  expect(() => env('PREFIX')).toThrow('is not set');
});

test("a flow that changes its messages leaves the test's input as it is", async () => {
  const input = [{ n: 1 }];
  const flow = jobOf(() =>
    read(jsonl<object>('in.jsonl'))
      .transform((row) => Object.assign(row, { n: 2 }))
      .write(results('out')),
  );
  expect([(await testJob(flow, { input })).output, input]).toEqual([[{ n: 2 }], [{ n: 1 }]]);
});

test('a large input is through before any timer fires', async () => {
  const flow = jobOf(() =>
    poll(jsonl<number>('in.jsonl'), { pageSize: 10 }).batch({ size: 5000, wait: '1ms' }).write(results('out')),
  );
  const { output } = await testJob<number[]>(flow, { input: range(5000) });
  expect(output.map(({ length }) => length)).toEqual([5000]);
});

test('a running service is fed, moved through time and restarted', async () => {
  const flow = jobOf(() =>
    poll(sql(env('DATABASE_URL')).table('t'), { every: '1m' })
      .delay('1h')
      .write(results('out')),
  );
  const run = await startTestJob(flow, { input: ['early'] });
  await run.advance('30m');
  expect(() => run.send({ id: 1 } as never)).toThrow('the messages to send must be a list');
  run.send(['late']);
  await run.advance('29m');
  expect(run.output).toEqual([]);
  await run.restart();
  await run.advance('1m');
  expect(run.output).toEqual(['early']);
  await run.advance('31m');
  expect(await run.stop()).toMatchObject({
    output: ['early', 'late'],
    elapsed: 91 * 60_000,
    summary: { status: 'stopped' },
  });
});

test('wrong options are refused by name', async () => {
  await expect(testJob(people, { inputs: [] } as never)).rejects.toThrow("testJob() has no option 'inputs'");
  await expect(testJob(people, { input: [] })).rejects.toThrow("the parameter 'file' is missing");
  await expect(testJob({ default: people } as never)).rejects.toThrow('the job to test must be a job');
});

test('what each branch writes can be read by itself', async () => {
  const flow = jobOf(() =>
    read(jsonl<number>('in.jsonl'))
      .tap(results('all'))
      .route((n) => (n % 2 === 0 ? 'even' : 'odd'), { even: jsonl<number>('even.jsonl'), odd: results('all') }),
  );
  const { output, outputOf } = await testJob(flow, { input: [1, 2] });
  expect([output.length, outputOf('even'), outputOf('tap-1.write'), outputOf('all').length]).toEqual([
    4,
    [2],
    [1, 2],
    3,
  ]);
  expect(() => outputOf('l')).toThrow("more than one sink of the flow goes by 'l'");
  expect(outputOf('odd')).toEqual([1]);
});

test.each([
  ['DATABASE_URL', () => sql(env('DATABASE_URL')).query('SELECT id FROM orders', { key: ['id'] })],
  ['ORDERS_FILE', () => csv(env('ORDERS_FILE'))],
])('a source that gets no input is not looked for at a made-up %s', async (name, source) => {
  await expect(testJob(jobOf(() => read<unknown>(source()).write(results('out'))))).rejects.toThrow(
    `has nothing to read, because ${name} is not set. Give the test input: { 'read': […] }, or env: { ${name}: '…' }`,
  );
});

test('a running service can be left to drain', async () => {
  const run = await startTestJob(
    jobOf(() => poll(jsonl('in.jsonl')).delay('1d').write(results('out'))),
    { input: [1] },
  );
  expect(await run.finish()).toMatchObject({ output: [1], elapsed: DAY, summary: { status: 'drained' } });
});

test('a source with no input loses nothing to the test, unless it is named as real', async () => {
  const path = folder().path('data.db');
  exec(path, "CREATE TABLE t (id INTEGER PRIMARY KEY, status TEXT); INSERT INTO t VALUES (1, 'new')");
  const flow = jobOf(() => poll(sql(`sqlite:${path}`).table('t', { claim: { by: 'status' } })).write(results('out')));
  const statusAfter = async (options) => [
    (await testJob(flow, options)).output.length,
    query(path, 'SELECT status FROM t'),
  ];
  expect(await statusAfter({})).toEqual([1, [['new']]]);
  expect(await statusAfter({ realSources: ['read'] })).toEqual([1, [['done']]]);
});
