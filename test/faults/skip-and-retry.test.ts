import { FatalError, read, RecordError, RowsRefusedError } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { atSteps, failing, jobBench } from './support.ts';

const numbers = (path) => csv(path, { header: false, columns: { n: 'integer' } });
const lines = (...cells) => folder().write('in.csv', cells.map((cell) => `${cell}\n`).join(''));
const soon = { backoff: 0 };

function table(columns: string) {
  const path = folder().path('data.db');
  exec(path, `CREATE TABLE t (${columns})`);
  return { sink: sql(`sqlite:${path}`).table<object>('t'), rows: () => query(path, 'SELECT * FROM t').flat() };
}

class Flaky extends Error {
  code = 'E_FLAKY';
}

describeStores((newStore, kind) => {
  const bench = async (build) => jobBench(await newStore(), build);

  test('five records in chunks of two make three commits, and a source is not read past its end', async () => {
    const sink = listSink();
    const small = await bench(() => read(listSource(range(5)), { chunk: 2 }).write(sink));
    expect(await small.run()).toMatchObject({ status: 'completed', read: 5, written: 5 });
    expect(sink.commits).toEqual([2, 2, 1]);

    const source = listSource(range(5));
    await (await bench(() => read(source, { chunk: 10 }).write(listSink()))).run();
    expect(source.reads).toEqual([10, 5]);
  });

  test('a chunk that fails counts for nothing, and the checkpoint stays where it was', async () => {
    const [sink, { pass, broken }] = [listSink(), failing(1)];
    const job = await bench(() =>
      read(listSource(range(5)), { chunk: 2 })
        .transform(pass)
        .write(sink),
    );
    expect(await job.run()).toMatchObject({ status: 'failed', read: 0, written: 0 });
    broken.clear();
    expect(await job.run()).toMatchObject({ status: 'completed', read: 5, written: 5 });
    expect(sink.rows).toEqual(range(5));
  });

  test('a filtered record is no skipped one', async () => {
    const sink = listSink();
    const job = await bench(() =>
      read(listSource(range(5)))
        .filter((n) => n !== 4)
        .write(sink),
    );
    expect(await job.run()).toMatchObject({ status: 'completed', read: 5, written: 4, filtered: 1, deadLetters: 0 });
    expect(sink.rows).toEqual([1, 2, 3, 5]);
  });

  test("a record that doesn't parse is skipped, and takes its place in the chunk", async () => {
    const [sink, path] = [listSink(), lines(1, 2, 'x', 4, 5, 6, 'y', 8, 9, 10)];
    const job = await bench(() => read(numbers(path), { chunk: 5, skip: { limit: 2 } }).write(sink));
    expect(await job.run()).toMatchObject({ status: 'completed', written: 8, stages: { read: { out: 8, dead: 2 } } });
    expect(sink.commits).toEqual([4, 4]);
    expect(await job.letters()).toMatchObject([
      { phase: 'read', place: `${path} line 3`, message: 'x' },
      { phase: 'read', place: `${path} line 7`, message: 'y' },
    ]);
  });

  test('a record that fails in processing is skipped, and no other is processed twice', async () => {
    const [sink, { pass, calls }] = [listSink(), failing(4)];
    const job = await bench(() =>
      read(listSource(range(5)), { chunk: 5, skip: { limit: 1 } })
        .transform(pass)
        .write(sink),
    );
    expect(await job.run()).toMatchObject({ status: 'completed', deadLetters: 1 });
    expect([calls, sink.rows, sink.commits]).toEqual([range(5), [1, 2, 3, 5], [4]]);
  });

  test('a row that the database refuses is skipped, and the others commit once, with no function run again', async () => {
    const [{ sink, rows }, { pass, calls }] = [table('n CHECK (n <> 4)'), failing<number>()];
    const job = await bench(() =>
      read(listSource(range(5)), { chunk: 5, skip: { limit: 1 } })
        .transform((n) => ({ n: pass(n) }))
        .write(sink),
    );
    expect(await job.run()).toMatchObject({ status: 'completed', read: 5, written: 4, stages: { write: { dead: 1 } } });
    expect([calls, rows()]).toEqual([range(5), [1, 2, 3, 5]]);
    expect(await job.letters()).toMatchObject([{ phase: 'write', message: { n: 4 } }]);
  });

  test('the search for refused rows leaves none half written, at whatever step the process dies', async () => {
    const store = await testStore(await newStore());
    const steps = await atSteps(kind, async (step) => {
      const path = folder().path('data.db');
      exec(
        path,
        `CREATE TABLE t (n); CREATE TRIGGER late AFTER INSERT ON t WHEN new.n > 1 BEGIN SELECT RAISE(FAIL, 'no'); END`,
      );
      const name = `scan-${step}`;
      const build = () =>
        read(listSource(range(3).map((n) => ({ n }))), { chunk: 2, skip: { limit: 2 } }).write(
          sql(`sqlite:${path}`).table('t'),
        );
      const { crashes, summary } = await runThroughCrashes({ name, build, identity: 'params' }, store, [step]);
      expect([summary.status, query(path, 'SELECT n FROM t')]).toEqual(['completed', [[1]]]);
      const letters = (await deadLetters(store)).filter(({ job }) => job === name);
      expect(letters.map(({ message }) => message)).toEqual([{ n: 2 }, { n: 3 }]);
      return crashes;
    });
    expect(steps).toBeGreaterThan(3);
  }, 120_000);

  test('one limit covers reading and writing, and a restart gets no new allowance', async () => {
    const [sink, path] = [listSink<{ n: number }>({ refuse: ({ n }) => n === 4 }), lines(1, 'x', 3, 4, 5)];
    let limit = 1;
    const job = await bench(() => read(numbers(path), { chunk: 2, skip: { limit } }).write(sink));
    const error = {
      message: expect.stringContaining('line 4, at write: refused. That is more bad records than the skip limit of 1'),
    };
    expect(await job.run()).toMatchObject({ status: 'failed', written: 1, deadLetters: 1, error });
    expect(await job.run()).toMatchObject({ status: 'failed', written: 0, deadLetters: 0, error });
    limit = 2;
    expect(await job.run()).toMatchObject({ status: 'completed', written: 2, deadLetters: 1 });
    expect(sink.rows.map(({ n }) => n)).toEqual([1, 3, 5]);
  });

  test.each([
    [3, { status: 'completed', written: 3, stages: { read: { out: 4, dead: 2 }, write: { dead: 1 } } }, [1, 2, 6]],
    [1, { status: 'failed', written: 2, deadLetters: 0 }, [1, 2]],
  ])('with a limit of %i, rejects of both kinds are stored only with their chunk', async (limit, summary, ids) => {
    const { sink, rows } = table('id, name CHECK (length(name) < 6)');
    const path = lines('1,ann', '2,bo', 'three,cy', '4,dorothy', 'five,ed', '6,flo');
    const source = csv(path, { header: false, columns: { id: 'integer', name: 'text' } });
    const job = await bench(() => read(source, { chunk: 2, skip: { limit } }).write(sink));
    expect(await job.run()).toMatchObject(summary);
    expect(rows().filter(Number)).toEqual(ids);
    expect(await job.letters()).toHaveLength(limit === 3 ? 3 : 0);
  });

  test('a function that fails twice is called three times, and its message is written once', async () => {
    const [sink, attempts] = [listSink(), [] as number[]];
    const flaky = (n, { attempt }) => (attempts.push(attempt) < 3 ? Promise.reject(new Flaky()) : n);
    const job = await bench(() =>
      read(listSource([7]))
        .transform(flaky, { retry: { maxAttempts: 3, ...soon } })
        .write(sink),
    );
    expect((await job.run()).status).toBe('completed');
    expect([attempts, sink.rows]).toEqual([[1, 2, 3], [7]]);
  });

  test('a write that keeps failing with no row to blame fails the job after its attempts, with nothing skipped', async () => {
    let attempts = 0;
    const sink = listSink({ beforeCommit: () => Promise.reject(new Flaky(`attempt ${++attempts}`)) });
    const job = await bench(() =>
      read(listSource(range(3)), { chunk: 3, skip: { limit: 10 } }).write(sink, { retry: { maxAttempts: 2, ...soon } }),
    );
    expect(await job.run()).toMatchObject({
      status: 'failed',
      written: 0,
      deadLetters: 0,
      error: { message: 'attempt 2' },
    });
    expect(sink.rows).toEqual([]);
  });

  test("each rule's count holds across restarts", async () => {
    const [path, { pass, broken }] = [lines('x', 2, 3, 'y', 5, 6), failing(2, 5)];
    const sink = listSink();
    const skip = [
      { during: 'read', limit: 2 },
      { on: RangeError, limit: 1 },
    ] as const;
    const job = await bench(() =>
      read(numbers(path), { chunk: 2, skip })
        .transform(({ n }) => pass(n))
        .write(sink),
    );
    expect(await job.run()).toMatchObject({ status: 'failed', deadLetters: 3 });
    expect((await job.run()).error?.message).toContain('more bad records than the skip limit of 1 on RangeError');
    broken.delete(5);
    expect(await job.run()).toMatchObject({ status: 'completed', written: 2 });
  });

  test('a share is judged on all that was read, over all executions, before anything is published', async () => {
    const { path } = folder();
    const [input, { pass }] = [range(200), failing(1, 2, 3)];
    let limit: `${number}%` = '1%';
    const job = await bench(() =>
      read(listSource(input), { skip: { limit } })
        .transform((n) => ({ n: pass(n) }))
        .write(csv(path('out.csv'))),
    );
    const error = {
      message: expect.stringContaining(
        '3 of the 200 records read from list are bad, which is more than the skip limit of 1%',
      ),
    };
    expect(await job.run()).toMatchObject({ status: 'failed', error });
    expect(await job.run()).toMatchObject({ status: 'failed', read: 0, error });
    expect((await run(() => read(csv(path('out.csv'))).write(listSink()))).error?.message).toContain(
      'there is no file',
    );
    limit = '1.5%';
    expect((await job.run()).status).toBe('completed');
    expect((await run(() => read(csv(path('out.csv'))).write(listSink()))).read).toBe(197);
  });
});

test('a share stops an input that is mostly bad long before its end', async () => {
  const summary = await run(() =>
    read(listSource(range(50_000)), { chunk: 100, skip: { limit: '1%' } }).write(listSink({ refuse: () => true })),
  );
  expect(summary).toMatchObject({ status: 'failed', read: 100, deadLetters: 100 });
});

test("bad records at the start of a large file are measured against the file's size", async () => {
  const path = folder().write(
    'in.csv',
    range(60_000)
      .map((n) => (n <= 400 ? 'abcde\n' : `${n}\n`))
      .join(''),
  );
  expect(await run(() => read(numbers(path), { skip: { limit: '1%' } }).write(listSink()))).toMatchObject({
    status: 'completed',
    deadLetters: 400,
  });
});

test.each([
  ['its class', { on: Flaky }, true],
  ['a class above it', { on: [TypeError, Error] }, true],
  ['its name', { on: 'Flaky' }, true],
  ['its code', { on: 'E_FLAKY' }, true],
  ['a test', { on: (error) => error.message === 'wrapped' }, true],
  ['another class', { on: TypeError }, false],
  ['an exception', { except: Flaky }, false],
])('skip and retry tell the cause of an error by %s', async (_, choice, isTaken) => {
  let calls = 0;
  const fail = () => Promise.reject(new RecordError('wrapped', { cause: new Flaky(`call ${++calls}`) }));
  const { status, error } = await run(() =>
    read(listSource([1]), { skip: { limit: 1, ...choice } })
      .transform(fail, { retry: { maxAttempts: 3, ...soon, ...choice } })
      .write(listSink()),
  );
  expect([status, calls]).toEqual(isTaken ? ['completed', 3] : ['failed', 1]);
  expect(error?.message.includes('No skip rule takes this RecordError')).toBe(isTaken ? undefined : true);
});

test('a read that fails is tried again from the last commit, with its attempts counted for each chunk', async () => {
  const [inner, sink, tries] = [listSource(range(6)), listSink(), new Map<unknown, number>()];
  const source = {
    identity: 'flaky',
    async openReader(context, position = 0) {
      const reader = await inner.openReader(context, position);
      const next = async (max) => {
        tries.set(position, (tries.get(position) ?? 0) + 1);
        if (tries.get(position)! < 3) throw new Flaky('not now');
        position += max;
        return reader.read(max);
      };
      return { ...reader, read: next };
    },
  };
  const summary = await run(() =>
    read(source, { chunk: 2, retry: { maxAttempts: 3, on: Flaky, ...soon } }).write(sink),
  );
  expect([summary.status, sink.rows]).toEqual(['completed', range(6)]);
});

test('refused rows are offered again before they are skipped, and an error of another kind is not retried', async () => {
  let refusals = 2;
  const sink = listSink({ refuse: (n) => n === 3 || (n === 2 && refusals-- > 0) });
  const summary = await run(() =>
    read(listSource(range(4)), { skip: { limit: 1 } }).write(sink, { retry: { maxAttempts: 3, ...soon } }),
  );
  expect([summary.deadLetters, sink.rows]).toEqual([1, [1, 2, 4]]);

  for (const error of [new FatalError('no'), new RowsRefusedError([{ index: 0, error: new Error('no') }])]) {
    let attempts = 0;
    const broken = listSink({ beforeCommit: () => (attempts++, Promise.reject(error)) });
    const { status } = await run(() => read(listSource([1])).write(broken, { retry: { maxAttempts: 3, on: Flaky } }));
    expect([status, attempts]).toEqual(['failed', 1]);
  }
});

test.each([
  [{ limit: '120%' }, "skip.limit must be a whole number, 0 or more, or a share such as '1%'"],
  [{ limit: 0.01 }, "or a share such as '1%', but it is 0.01"],
  [[{ limit: 1, during: 'parse' }], "skip[0].during must be one of 'read', 'process', 'write'"],
  [{ limit: 1, on: undefined, except: [3] }, 'skip.except[0] must be an error class'],
])('the rule %j is refused', (skip, message) => {
  expect(() => read(listSource([1]), { skip } as never)).toThrow(message);
});
