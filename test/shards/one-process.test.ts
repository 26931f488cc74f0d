import { readFileSync } from 'node:fs';
import {
  chunkOperator,
  job,
  poll,
  read,
  replayDeadLetters,
  resetJob,
  results,
  sequence,
  startJob,
  step,
} from 'millrace';
import { jsonl, sql } from 'millrace/channels';
import { testJob } from 'millrace/testing';
import { describe, expect, test, vi } from 'vitest';
import { cli, jsonLines } from '../support/cli.ts';
import {
  deadLetters,
  gate,
  listSink,
  listSource,
  range,
  run,
  start,
  storedResults,
  testStore,
} from '../support/flows.ts';
import { folder, query } from '../support/folder.ts';

const payments = (count, from = 1) => range(count, from).map((id) => ({ id, account: id % 7 }));
const byAccount = (count = 4) => ({ shards: { count, by: 'account' as const } });
const sharded = (count = 60) => read(listSource(payments(count)), { chunk: 10 }).queue('q', byAccount());
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);
const queuesOf = ({ stages }) => Object.keys(stages).filter((id) => id.includes('.queue'));

test('shards work side by side, and each keeps the order of its keys', async () => {
  const sink = listSink<{ id: number; account: number }>();
  const { open, opened } = gate();
  let calls = 0;
  const meet = async (payment) => {
    if (++calls === 2) open();
    await opened;
    return payment;
  };
  const summary = await run(() => sharded().transform(meet).write(sink));
  expect(summary).toMatchObject({ status: 'completed', read: 60, written: 60, stages: { q: { in: 60, out: 60 } } });
  for (const account of range(7, 0))
    expect(sink.rows.filter((row) => row.account === account)).toEqual(
      payments(60).filter((row) => row.account === account),
    );
  expect(queuesOf(summary)).toEqual([]);
});

test('a message that lacks the key, or whose key throws, is a bad record', async () => {
  const store = await testStore();
  const by = (row) => (row.id === 3 ? row.no.such : row.account);
  const rows = [{ id: 1, account: null }, { id: 2 }, { id: 3 }];
  const build = () =>
    read(listSource(rows), { skip: { limit: 2 } })
      .queue('q', { shards: { count: 2, by } })
      .write(results('out'));
  expect(await run(build, { store })).toMatchObject({ status: 'completed', written: 1 });
  expect((await deadLetters(store)).map(({ error }) => error.message)).toEqual([
    'it lacks the key that the shards go by, a function',
    "Cannot read properties of undefined (reading 'such')",
  ]);
});

describe('what must see messages together', () => {
  const count = () =>
    chunkOperator('count', async (messages: unknown[], { state }) => {
      const before = (await state.get<number>('seen')) ?? 0;
      state.set('seen', before + messages.length);
      return messages.map((_, index) => before + index + 1);
    });
  const id = (row) => row.id;

  test.each([
    ['a key that includes that of the shards', (flow) => flow.dedupe(['id', 'account']).transform(id), 60, []],
    [
      'another key',
      (flow) => flow.dedupe((row) => row.id % 5).transform((row) => (row.id % 5) + 1),
      5,
      ['dedupe-1.queue'],
    ],
    ['a sort', (flow) => flow.sort('id').transform(id), 60, ['sort-1.queue-1']],
    ["a user's own state", (flow) => flow.pipe(count()), 60, ['count.queue']],
    [
      'a resequence',
      (flow) => flow.resequence(() => 'all', { sequence: id }).transform(id),
      60,
      ['resequence-1.queue'],
    ],
  ])('%s', async (_name, behind, last, queues) => {
    const sink = listSink();
    const summary = await run(() => behind(sharded()).write(sink));
    expect(summary.error).toBeUndefined();
    expect(ascending(sink.rows)).toEqual(range(last));
    expect(queuesOf(summary)).toEqual(queues);
  });

  test('calls with one orderBy key never overlap, whatever the shards go by', async () => {
    let [calls, most] = [0, 0];
    const call = async () => {
      most = Math.max(most, ++calls);
      await new Promise(setImmediate);
      return calls--;
    };
    const summary = await run(() =>
      sharded()
        .transform(call, { concurrency: 4, orderBy: () => 'all' })
        .write(results('out')),
    );
    expect([summary.written, most]).toEqual([60, 1]);
  });

  const window = { length: '1m', grace: '1s', time: (row) => row.id } as const;
  test.each([
    [
      () =>
        read(listSource(payments(1)))
          .queue('q', { shards: 2 })
          .dedupe('id'),
      "the shards of 'q' have no key",
    ],
    [() => sharded().aggregateBy('id', { window }), "the shards of 'q' pass each other"],
    [() => sharded().queue('all').aggregateBy('account', { window }), "the shards of 'q' pass each other"],
    [
      () => read(listSource(payments(1)), { partitions: { hash: 'id', count: 2 } }).queue('q', byAccount()),
      'has partitions',
    ],
    [() => read(listSource([1])).queue('q', { shards: 257 }), 'a whole number from 1 to 256'],
  ])('is refused where it cannot: %#', async (flow, message) => {
    expect(await run(() => (flow() as ReturnType<typeof sharded>).write(results('out')))).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining(message) },
    });
  });
});

describe('sinks', () => {
  test('one lane writes a file, unless its name has {partition}', async () => {
    const { path } = folder();
    const idsIn = (name) => jsonLines(readFileSync(path(name), 'utf8')).map(({ id }) => id);
    expect(queuesOf(await run(() => sharded().write(jsonl(path('all.jsonl')))))).toEqual(['write.queue']);
    expect(ascending(idsIn('all.jsonl'))).toEqual(range(60));
    expect(queuesOf(await run(() => sharded().write(jsonl(path('{partition}.jsonl')))))).toEqual([]);
    expect(ascending(range(4).flatMap((shard) => idsIn(`${shard}.jsonl`)))).toEqual(range(60));
  });

  test('each shard has a marker in a table, which a rerun compares and a reset forgets', async () => {
    const { path, store: url } = folder();
    const store = await testStore(url);
    const table = () => sql(`sqlite:${path('out.db')}`).table('payments', { create: true });
    const definition = job({ name: 'test', identity: 'params', build: () => sharded().write(table()) });
    const launch = () => startJob(definition, { store }).finished;
    expect(await launch()).toMatchObject({ status: 'completed', written: 60 });
    expect(await launch()).toMatchObject({ status: 'completed', completedBefore: true });
    await resetJob(store, definition);
    expect(await launch()).toMatchObject({ status: 'completed', written: 60 });
    expect(query(path('out.db'), 'SELECT count(*), count(DISTINCT id) FROM payments')).toEqual([[120, 60]]);
  });
});

describe('a change of the shards', () => {
  async function service(behind = (flow) => flow) {
    const [store, sink, input] = [await testStore(), listSink<{ id: number }>(), payments(21)];
    const build = (shards) => () => behind(poll(listSource(input)).queue('q', { shards })).write(sink);
    const drain = (count, by = 'account') => run(build({ count, by }), { store, drain: true });
    return { store, sink, input, build, drain };
  }

  test('is made once nothing is held, and the counts and markers go on', async () => {
    const { sink, input, drain } = await service();
    for (const count of [1, 4, 2, 5, 1]) {
      input.push(...payments(20, input.length + 1));
      expect(await drain(count)).toMatchObject({ status: 'drained' });
    }
    expect(ascending(sink.rows.map(({ id }) => id))).toEqual(range(121));
  });

  test('is refused while messages are queued', async () => {
    let pass = new Promise(() => {});
    const { store, sink, build, drain } = await service((flow) => flow.transform((row) => pass.then(() => row)));
    const execution = start(build({ count: 4, by: 'account' }), { store });
    await vi.waitUntil(() => execution.progress().read === 21, 20_000);
    execution.stop();
    await execution.finished;
    pass = Promise.resolve();
    expect((await drain(2)).error?.message).toContain(
      "'q' still holds messages, but the number of its shards has changed from 4 to 2",
    );
    expect((await drain(4, 'id')).error?.message).toContain('its shards have changed');
    expect(await drain(4)).toMatchObject({ status: 'drained' });
    expect(sink.rows).toHaveLength(21);
  });

  test('is refused while any shard has an open group', async () => {
    const { sink, input, drain } = await service((flow) => flow.aggregateBy('account', { size: 3 }));
    for (const account of range(7, 0)) {
      input.push({ id: 0, account });
      await drain(4);
      expect((await drain(1)).error?.message).toContain("'aggregateBy-1' still holds messages");
      input.push({ id: 0, account }, { id: 0, account });
      await drain(4);
    }
    expect(await drain(3)).toMatchObject({ status: 'drained' });
    expect(sink.rows).toHaveLength(14);
  });

  test('is refused while keys are remembered, until they are discarded', async () => {
    let name = 'seen';
    const { store, drain } = await service((flow) =>
      (name === 'seen' ? flow : flow.discardState('seen')).dedupe('account', { within: '1d', name }),
    );
    await drain(4);
    expect((await drain(2)).error?.message).toContain("'seen' has state from earlier messages, but the number of its");
    name = 'seen-anew';
    expect(await drain(2)).toMatchObject({ status: 'drained' });
    const keys = await store.state.scanKeys({ from: 'work/', to: 'work0' }, 10_000);
    expect(keys.filter((key) => key.includes('/stage/seen/'))).toEqual([]);
  });
});

describe('replays', () => {
  test('a letter goes to the shard that has its key', async () => {
    const [store, sink] = [await testStore(), listSink<{ account: number }>()];
    let isBroken = true;
    const build = () =>
      poll(listSource(payments(14)), { skip: { limit: 99 } })
        .queue('q', byAccount())
        .filter(({ id }) => (isBroken && id > 7 ? Promise.reject(new Error('broken')) : true))
        .dedupe('account', { within: '1d' })
        .write(sink);
    expect(await run(build, { store, drain: true })).toMatchObject({ written: 7, deadLetters: 7 });
    isBroken = false;
    expect(await replayDeadLetters(store, {}, { job: job({ name: 'test', build }) })).toMatchObject({ replayed: 7 });
    expect(sink.rows).toHaveLength(7);
  });

  test.each([
    ['no key', { count: 4 }, false],
    ['a key', { count: 4, by: (part) => part }, false],
    ['a key and a dedupe', { count: 4, by: (part) => part }, true],
  ])(
    'a group is made whole behind shards with %s',
    async (_name, shards: { count: number; by?: (part) => number }, dedupes) => {
      const [store, sink] = [await testStore(), listSink<{ original: number[]; parts: number[] }>()];
      const lists = range(6).map((list) => range(8, list * 10));
      let isBroken = true;
      const build = () => {
        const parts = read(listSource(lists), { skip: { limit: 99 } })
          .split((list) => list)
          .queue('q', { shards })
          .filter((part) => (isBroken && part % 2 ? Promise.reject(new Error('broken')) : true));
        return (dedupes ? parts.dedupe(shards.by!) : parts).aggregate().write(sink);
      };
      expect(await run(build, { store })).toMatchObject({ written: 0, deadLetters: 6 });
      isBroken = false;
      const replayed = await replayDeadLetters(store, {}, { job: job({ name: 'test', build }), force: true });
      expect(replayed).toMatchObject({ replayed: 6 });
      expect(sink.rows.map(({ parts }) => parts).toSorted((a, b) => a[0]! - b[0]!)).toEqual(lists);
    },
  );
});

test('a sharded flow can be a step, and can be tested', async () => {
  const store = await testStore();
  const sums = () =>
    sharded(14)
      .aggregateBy('account')
      .transform(({ parts }) => parts.length)
      .write(results('sums'));
  await run(() => sequence(step('sums', sums())), { store });
  expect(await storedResults(store, 'sums')).toEqual(Array(7).fill(2));
  expect((await testJob(job({ name: 'test', build: sums }))).output).toEqual(Array(7).fill(2));
});

test('a dry run shows what the shards would write', async () => {
  const home = folder();
  home.write(
    'flow.js',
    `import { from, job, read, results } from 'millrace';
    export default job({ name: 'dry', build: () => read(from([1, 2, 3])).queue('q', { shards: 3 }).write(results('out')) });`,
  );
  const { code, stdout } = await cli(['run', 'flow.js', '--dry-run', '--json'], { cwd: home.path() });
  expect([code, jsonLines(stdout).at(-1)]).toMatchObject([0, { status: 'completed', written: 3 }]);
});
