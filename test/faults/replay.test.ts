import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import {
  correctDeadLetter,
  countDeadLetters,
  discardDeadLetters,
  poll,
  read,
  replayDeadLetters,
  results,
  sequence,
  step,
  task,
} from 'millrace';
import { csv, fixedWidth, json, jsonl, sql, xml } from 'millrace/channels';
import { expect, test, vi } from 'vitest';
import { crashingStore } from '../../src/testing/crashing-store.ts';
import { capturedLog, gate, listSink, listSource, range, storedResults } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { atSteps, expectBalanced, failing, jobBench } from './support.ts';

const skip = { limit: 100 };
const once = { replayed: 1, failed: 0, refused: 0, pending: 0 };
const bench = (build, definition?) => jobBench('memory:', build, definition);

function outputs(path: string) {
  const names = readdirSync(path).filter((name) => name.startsWith('out'));
  return Object.fromEntries(
    names.map((name) => [name.replace(/-[a-f\d]{6}-/, '-'), readFileSync(`${path}/${name}`, 'utf8')]),
  );
}

describeStores((newStore, kind) => {
  test('a corrected line is parsed again, and stays a letter with its new error for as long as it fails', async () => {
    const { path, write } = folder();
    exec(path('data.db'), "CREATE TABLE t (id PRIMARY KEY, amount CHECK (amount NOT LIKE '-%'))");
    const source = csv(write('in.csv', 'amount;id\n1,50;1\nmuch;2\n3,25;3\n'), {
      columns: { id: 'integer', amount: 'decimal' },
    });
    const job = await jobBench(await newStore(), () =>
      read(source, { skip }).write(sql(`sqlite:${path('data.db')}`).table('t')),
    );
    await job.run();
    const [{ id, failedAt, place }] = (await job.letters()) as [Awaited<ReturnType<typeof job.letters>>[0]];

    expect(await job.replay()).toMatchObject({
      replayed: 0,
      failed: 1,
      problems: [{ id, reason: expect.stringContaining("'much'") }],
    });
    await correctDeadLetter(job.store, id, { message: '-2,75;2' });
    expect(await job.replay()).toMatchObject({ failed: 1 });
    expect(await job.letters()).toMatchObject([
      { id, failedAt, place, stage: 'write', replays: 2, status: 'dead', message: { id: 2, amount: '-2.75' } },
    ]);
    expect([await countDeadLetters(job.store, { stage: 'read' }), await countDeadLetters(job.store)]).toEqual([0, 1]);

    await correctDeadLetter(job.store, id, { message: { id: 2, amount: '2.75' } });
    expect(await job.replay()).toMatchObject(once);
    expect(await job.replay()).toMatchObject({ replayed: 0 });
    expect(query(path('data.db'), 'SELECT * FROM t ORDER BY id')).toEqual([
      [1, '1.50'],
      [2, '2.75'],
      [3, '3.25'],
    ]);
    expect(await job.run()).toMatchObject({ status: 'completed', completedBefore: true });
    await expectBalanced(job.store);
  });

  test('only the failed parts of a group run again, behind their queue, and the group leaves whole and in order', async () => {
    const [early, late] = [failing(12), failing(14)];
    const job = await jobBench(await newStore(), () =>
      read(listSource([1, 2]), { skip })
        .split((n) => range(5, n * 10 + 1))
        .transform(early.pass)
        .queue('parts')
        .filter((part) => late.pass(part) !== 13)
        .aggregate()
        .write(results('groups')),
    );
    await job.run();
    early.broken.clear();
    expect(await job.replay()).toMatchObject({ failed: 1 });
    expect(await job.letters()).toMatchObject([{ message: { parts: [11, 12, 15] }, causes: [{ message: 14 }] }]);
    late.broken.clear();
    expect(await job.replay()).toMatchObject(once);
    expect((await storedResults(job.store, 'groups')).at(-1)).toEqual({ original: 1, parts: [11, 12, 14, 15] });
    expect([early.calls.slice(10), late.calls.slice(9)]).toEqual([
      [12],
      expect.toSatisfy((calls) => calls.toSorted().join() === '12,14,14'),
    ]);
    await expectBalanced(job.store);
  });

  test('a replay takes effect once in a table and a file, at whatever step its process dies', async () => {
    const url = await newStore();
    await atSteps(kind, async (crashAt) => {
      const [{ path }, { pass, broken }, table] = [folder(), failing(2, 3), listSink()];
      const name = `replay-${crashAt}`;
      const build = () =>
        read(listSource(range(3)), { skip })
          .transform(pass)
          .tap((copy) => copy.write(jsonl(path('out.jsonl'))))
          .write(table);
      const job = await jobBench(url, build, { name });
      await job.run();
      broken.clear();
      const crashing = crashingStore(job.store, crashAt);
      await replayDeadLetters(crashing, {}, { job: job.job }).catch(() => {});
      await job.replay();
      expect([table.rows, Object.values(outputs(path())).toSorted()]).toEqual([
        [1, 2, 3],
        ['1\n', '2\n3\n'],
      ]);
      expect(await countDeadLetters(job.store, { job: name })).toBe(0);
      return Number(crashing.hasCrashed);
    });
  }, 240_000);

  test('replays that start at once take effect once', async () => {
    const [sink, { pass, broken }] = [listSink<number>(), failing(...range(20))];
    const job = await jobBench(await newStore(), () =>
      read(listSource(range(20)), { skip })
        .transform(pass)
        .write(sink),
    );
    await job.run();
    broken.clear();
    const all = await Promise.all(range(3).map(() => job.replay()));
    expect([sink.rows, all.map(({ replayed }) => replayed).toSorted((a, b) => a - b)]).toEqual([range(20), [0, 0, 20]]);
  });

  test('a running service takes its letters back, and those that fail again do not pause it', async () => {
    const [input, sink, { pass, broken }] = [range(9), listSink<number>(), failing(2, 4, 6, 8)];
    const job = await jobBench(await newStore(), () =>
      poll(listSource(input), { every: '20ms', pauseAfter: 2 }).queue('work').transform(pass).write(sink),
    );
    job.start();
    await vi.waitFor(() => expect(sink.rows).toHaveLength(5), 20_000);
    await vi.waitFor(async () => expect(await job.letters()).toHaveLength(4), 20_000);
    broken.delete(8);
    const [first] = await Promise.all([
      job.replay({}, { run: false }),
      job.replay({ search: '8 is broken' }, { run: false }),
    ]);
    expect(first).toMatchObject({ failed: 3, pending: 0 });
    input.push(10);
    await vi.waitFor(() => expect(sink.rows).toEqual([1, 3, 5, 7, 9, 8, 10]), 20_000);
  });

  test("a step's letter is replayed with the outcomes that the step had, and no other step runs", async () => {
    const [sink, { pass, broken }, tasks] = [listSink(), failing(2), [] as string[]];
    const job = await jobBench(await newStore(), () => {
      const rate = task('rate', () => tasks.push('rate') * 10);
      const load = step('load', ({ outcome }) =>
        read(listSource(range(3)), { skip })
          .transform((n) => pass(n) * outcome(rate).value!)
          .write(sink),
      );
      return sequence(
        rate,
        load,
        task('close', () => tasks.push('close')),
      );
    });
    expect(await job.run()).toMatchObject({ status: 'completed', deadLetters: 1 });
    broken.clear();
    expect(await job.replay({ step: 'load' })).toMatchObject(once);
    expect([sink.rows, tasks]).toEqual([
      [10, 30, 20],
      ['rate', 'close'],
    ]);
  });
});

const columns = { n: 'integer' } as const;

test.each([
  ['in.jsonl', '{"n":1}\n{"n":\n', (path) => jsonl(path, { columns }), '{"n":2}'],
  ['in.json', '{"rows":[{"n":"x"},{"n":1}]}', (path) => json(path, { path: 'rows', columns }), '{"n":2}'],
  ['in.txt', '  1\n  x\n', (path) => fixedWidth(path, { columns: { n: { type: 'integer', width: 3 } } }), '  2'],
  [
    'in.xml',
    '<a><r><n>x</n></r><r><n>1</n></r></a>',
    (path) => xml(path, { element: 'r', columns }),
    '<r><n>2</n></r>',
  ],
])('a corrected record of %s is parsed again', async (name, text, source, corrected) => {
  const [sink, path] = [listSink(), folder().write(name, text)];
  const job = await bench(() => read<unknown, unknown>(source(path), { skip }).write(sink));
  await job.run();
  const { id } = (await job.letters())[0]!;
  for (const wrong of ['', `${corrected}\n${corrected}`]) {
    await correctDeadLetter(job.store, id, { message: wrong });
    expect(await job.replay()).toMatchObject({ failed: 1 });
  }
  await expect(correctDeadLetter(job.store, id, { message: { n: 2 } })).rejects.toThrow('its correction must be text');
  await correctDeadLetter(job.store, id, { message: corrected });
  expect(await job.replay()).toMatchObject(once);
  expect(sink.rows).toEqual([{ n: 1 }, { n: 2 }]);
});

test('a published file stays as it is, and each replay that reaches it writes one beside it', async () => {
  const [{ path }, { pass, broken }] = [folder(), failing(1, 3, 4)];
  const job = await bench(() =>
    read(listSource([4, 3, 2, 1]), { skip })
      .transform((n) => ({ n: pass(n) }))
      .sort('n')
      .write(csv(path('out.csv'), { newline: '\n' })),
  );
  await job.run();
  await job.replay();
  for (const mended of [[1, 4], [3]]) {
    for (const n of mended) broken.delete(n);
    expect((await job.replay()).supplements).toEqual([expect.stringMatching(/^replay-\w{6}-[12]$/)]);
  }
  expect(outputs(path())).toEqual({
    'out.csv': 'n\n2\n',
    'out.replay-1.csv': 'n\n1\n4\n',
    'out.replay-2.csv': 'n\n3\n',
  });
});

test('a table that the job replaces keeps its rows', async () => {
  const [path, { pass, broken }] = [folder().path('data.db'), failing(2)];
  exec(path, 'CREATE TABLE t (n); INSERT INTO t VALUES (0)');
  const job = await bench(() =>
    read(listSource(range(3)), { skip })
      .transform((n) => ({ n: pass(n) }))
      .write(sql(`sqlite:${path}`).table('t', { mode: 'replace' })),
  );
  await job.run();
  broken.clear();
  await job.replay();
  expect(query(path, 'SELECT n FROM t').flat()).toEqual([1, 3, 2]);
});

test('the letters of an earlier instance go back into that one', async () => {
  const [sink, { pass, broken }] = [listSink(), failing('b')];
  let input = ['a', 'b'];
  const job = await bench(() => read(listSource(input), { skip }).transform(pass).write(sink), { identity: 'run' });
  await job.run();
  input = ['c', 'b'];
  await job.run();
  broken.clear();
  expect(await job.replay()).toMatchObject({ replayed: 2 });
  expect(sink.rows).toEqual(['a', 'c', 'b', 'b']);
});

test('a message keeps its idempotency key until it is corrected', async () => {
  const keys: string[] = [];
  const job = await bench(() =>
    read(listSource([1]), { skip })
      .transform((_, { idempotencyKey }) => Promise.reject(new Error(`call ${keys.push(idempotencyKey)}`)))
      .write(listSink()),
  );
  await job.run();
  await job.replay();
  await correctDeadLetter(job.store, (await job.letters())[0]!.id, { message: 2 });
  await job.replay();
  await job.replay();
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 2]);
});

test('replaying until no letter is left gives what a run with no failure gives', async () => {
  const trees = fc.array(fc.array(fc.array(fc.nat(9), { maxLength: 3 }), { maxLength: 3 }), {
    minLength: 1,
    maxLength: 3,
  });
  await fc.assert(
    fc.asyncProperty(
      trees,
      fc.uniqueArray(fc.nat(9), { maxLength: 4 }),
      fc.boolean(),
      fc.integer({ min: 1, max: 3 }),
      async (input, bad, reduces, chunk) => {
        async function outcomeWith(failures: number[]) {
          const [sink, before, behind] = [listSink(), failing(...failures.filter((n) => n % 2)), failing(...failures)];
          const job = await bench(() =>
            read(listSource(input), { skip, chunk })
              .split((lists) => lists)
              .split((list) => list)
              .transform(before.pass)
              .queue('leaves')
              .filter((n) => behind.pass(n) !== 0)
              .aggregate((reduces ? { initial: 0, reduce: (sum, n) => sum + n } : {}) as never)
              .aggregate()
              .write(sink),
          );
          await job.run();
          for (const n of failures) {
            for (const { broken } of [before, behind]) broken.delete(n);
            await job.replay();
          }
          expect([await job.letters(), await countDeadLetters(job.store)]).toEqual([[], 0]);
          await expectBalanced(job.store);
          return sink.rows.map((row) => JSON.stringify(row)).toSorted();
        }
        expect(await outcomeWith(bad)).toEqual(await outcomeWith([]));
      },
    ),
    { seed: 7, numRuns: 30 },
  );
}, 60_000);

test('one part of a group can be corrected', async () => {
  const [sink, { pass }] = [listSink(), failing(1, 3)];
  const job = await bench(() =>
    read(listSource([[1, 2, 3]]), { skip })
      .split((list) => list)
      .transform(pass)
      .aggregate()
      .write(sink),
  );
  await job.run();
  const { id } = (await job.letters())[0]!;
  await expect(correctDeadLetter(job.store, id, { message: 0 })).rejects.toThrow(
    'Say which to correct with --part, from 1 to 2',
  );
  for (const part of [1, 2]) await correctDeadLetter(job.store, id, { message: part * 100, part });
  await job.replay();
  expect(sink.rows).toEqual([{ original: [1, 2, 3], parts: [100, 2, 200] }]);
});

test('a polling job that is not running is replayed without reading on, or keeps the request for its next run', async () => {
  const [input, sink, { pass, broken }] = [range(3), listSink(), failing(1, 2)];
  const job = await bench(() => poll(listSource(input)).transform(pass).queue('out').write(sink));
  await job.run({ drain: true });
  const [first, second] = (await job.letters()).map(({ id }) => id);
  input.push(4);
  broken.clear();
  expect(await job.replay({ ids: [first] })).toMatchObject(once);
  expect(sink.rows).toEqual([3, 1]);

  expect(await job.replay({}, { run: false, wait: 0 })).toMatchObject({ replayed: 0, pending: 1 });
  await expect(correctDeadLetter(job.store, second!, { message: 0 })).rejects.toThrow('is being replayed');
  expect(await discardDeadLetters(job.store, { all: true })).toEqual({ discarded: 0, replaying: 1 });
  expect((await job.run({ drain: true })).status).toBe('drained');
  expect(sink.rows.slice(2)).toEqual(expect.toSatisfy((rows) => rows.toSorted().join() === '2,4'));
});

test('a correction that would fail the whole flow is turned down, and can be corrected again', async () => {
  const path = folder().path('data.db');
  exec(path, 'CREATE TABLE t (n CHECK (n > 0))');
  const job = await bench(() => read(listSource([{ n: 0 }]), { skip }).write(sql(`sqlite:${path}`).table('t')));
  await job.run();
  const { id } = (await job.letters())[0]!;
  await correctDeadLetter(job.store, id, { message: { typo: 1 } });
  expect(await job.replay()).toMatchObject({
    refused: 1,
    problems: [{ reason: expect.stringContaining("no column for the field 'typo'") }],
  });
  await correctDeadLetter(job.store, id, { message: { n: 1 } });
  expect(await job.replay()).toMatchObject(once);
  expect(query(path, 'SELECT n FROM t')).toEqual([[1]]);
});

function* thenFail(n: number, pass) {
  yield n;
  yield pass(n);
}

test.each([
  [
    'a group that has been released',
    (flow, pass) => flow.transform(pass).aggregateBy(() => 'all'),
    'has released its groups',
    true,
  ],
  ['a dedupe that has ended', (flow, pass) => flow.transform(pass).dedupe((n) => n), 'forgotten its keys', true],
  [
    'a split that had given parts',
    (flow, pass) => flow.split((n) => thenFail(n, pass)),
    '1 of its parts had gone on',
    true,
  ],
  [
    'a join that has ended',
    (flow, pass) => flow.transform((n) => ({ n: pass(n) })).join(read(listSource([{ n: 2 }])), { on: 'n' }),
    'no longer has the messages to pair',
    false,
  ],
  [
    'a message that was kept as text',
    (flow) => flow.transform((n) => (n === 2 ? new URL('a:b') : n)).queue('q'),
    'could only be kept as text',
    false,
  ],
])('a replay into %s is refused, with the reason', async (_, extend, reason, mayBeForced) => {
  const { pass, broken } = failing(2);
  const job = await bench(() => extend(read(listSource(range(3)), { skip }), pass).write(listSink()));
  expect(await job.run()).toMatchObject({ status: 'completed', deadLetters: 1 });
  broken.clear();
  expect(await job.replay()).toMatchObject({ refused: 1 });
  expect(await job.letters()).toMatchObject([{ status: 'dead', notReplayed: expect.stringContaining(reason) }]);
  expect(await job.replay({}, { force: true })).toMatchObject(mayBeForced ? once : { refused: 1 });
});

test('a replay is refused while its job is unfinished, and once its stage is gone', async () => {
  const [sink, { pass, broken }] = [listSink(), failing(1, 2)];
  let name = 'first';
  const job = await bench(() =>
    read(listSource(range(2)), { chunk: 1, skip: { limit: 1 } })
      .transform(pass, { name })
      .write(sink),
  );
  await job.run();
  broken.clear();
  expect((await job.replay()).problems).toMatchObject([
    { reason: 'test has not completed. Run the job again to its end, and then replay' },
  ]);
  await job.run();
  name = 'second';
  expect((await job.replay()).problems).toMatchObject([
    { reason: expect.stringContaining("no longer has a stage 'first'") },
  ]);
  expect(sink.rows).toEqual([2]);
});

test("a replay waits for its job's lock", async () => {
  const [url, sink, { pass, broken }, [holding, done], { log, lines }] = [
    folder().store,
    listSink(),
    failing(1),
    [gate(), gate()],
    capturedLog(),
  ];
  const job = await jobBench(
    url,
    () =>
      read(listSource([1]), { skip })
        .transform(pass)
        .write(sink),
    { lock: 'ledger' },
  );
  const other = await jobBench(url, () => task('hold', () => (holding.open(), done.opened)), {
    name: 'other',
    lock: 'ledger',
  });
  await job.run();
  broken.clear();
  other.start();
  await holding.opened;
  const replay = job.replay({}, { log });
  await vi.waitFor(() => expect(lines.at(-1)?.msg).toContain("waiting for the lock 'ledger'"), 20_000);
  expect(sink.rows).toEqual([]);
  done.open();
  expect(await replay).toMatchObject(once);
});
