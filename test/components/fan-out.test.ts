import { existsSync, readFileSync } from 'node:fs';
import { from, poll, read, results } from 'millrace';
import { csv, jsonl, sql } from 'millrace/channels';
import { map } from 'rxjs';
import { describe, expect, test, vi } from 'vitest';
import {
  deadLetters,
  gate,
  heldKeys,
  listSource,
  range,
  run,
  start,
  storedResults,
  testStore,
} from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { namedSink } from '../support/named-sink.ts';

const parity = (n) => (n % 2 === 0 ? 'even' : 'odd');
const failOn = (bad) => (n) => {
  if (n === bad) throw new Error(`no ${n}`);
  return n;
};
const numbers = (count, options = {}) => read(listSource(range(count)), options);
const byValue = (a, b) => a - b;

describe('route', () => {
  test('sends each message to one branch, in order, and the rest to otherwise', async () => {
    const [eu, us, rest] = ['eu', 'us', 'rest'].map((name) => namedSink(name));
    const orders = ['eu', 'New York', 'jp', 'eu', null, 'constructor'].map((region, id) => ({ id, region }));
    const summary = await run(() =>
      read(from(orders)).route('region', {
        eu,
        'New York': (flow) => flow.transform(({ id }) => id).write(us!),
        otherwise: (flow) => flow.filter(({ region }) => region).write(rest!),
      }),
    );
    expect([eu!.rows, us!.rows, rest!.rows]).toEqual([[orders[0], orders[3]], [1], [orders[2], orders[5]]]);
    expect(summary).toMatchObject({ status: 'completed', read: 6, written: 5, filtered: 1, deadLetters: 0 });
    expect(summary.stages).toMatchObject({
      'route-1': { in: 6, out: 6 },
      'route-1.eu.queue': { in: 2, out: 2, held: 0 },
      'route-1.eu.write': { in: 2, out: 2 },
      'route-1.New%20York.transform-1': { in: 1, out: 1 },
      'route-1.otherwise.filter-1': { in: 3, filtered: 1 },
    });
  });

  test('no match is a bad record, and a branch that is added takes it on the rerun', async () => {
    const store = await testStore();
    const [odd, even] = [namedSink('odd'), namedSink('even')];
    const failed = await run(() => numbers(4, { chunk: 1 }).route(async (n) => parity(n), { odd }), { store });
    expect(failed.error?.message).toContain(
      "list record 2, at route-1: there is no branch for 'even', only for 'odd'. Add one, or an 'otherwise'",
    );
    await run(() => numbers(4).route(parity, { even, odd }), { store });
    expect([odd.rows, even.rows]).toEqual([
      [1, 3],
      [2, 4],
    ]);
  });

  test('branches that return their flow lead back into it', async () => {
    const [out, zero] = [namedSink('out'), namedSink('zero')];
    await run(() =>
      numbers(9)
        .route((n) => n % 3, { 0: zero, 1: (flow) => flow.transform((n) => n * 100), 2: (flow) => flow })
        .write(out),
    );
    expect([zero.rows, out.rows.toSorted(byValue)]).toEqual([
      [3, 6, 9],
      [2, 5, 8, 100, 400, 700],
    ]);
  });

  test('a branch that begins with a queue has only that one, and its consumers', async () => {
    const { open, opened } = gate();
    let calls = 0;
    const together = async (n) => {
      if (++calls === 3) open();
      return opened.then(() => n);
    };
    const summary = await run(() =>
      numbers(3).route(() => 'all', {
        all: (flow) => flow.queue('wide', { consumers: 3 }).transform(together).write(results('out')),
      }),
    );
    expect(Object.keys(summary.stages).filter((id) => /queue|wide/.test(id))).toEqual(['wide']);
  });
});

describe('splits that are open at a fan-out', () => {
  const lists = () => read(from([[1, 2, 3], [], [4], [5, 7]]), { skip: { limit: 9 } }).split((list) => list);
  const partsTo = (sink) => (flow) =>
    flow
      .aggregate()
      .transform(({ parts }) => parts)
      .write(sink);

  test('each branch of a route may gather its own parts, or not', async () => {
    const [odd, even] = [namedSink('odd'), namedSink('even')];
    await run(() => lists().route(parity, { odd: partsTo(odd), even }));
    expect([odd.rows, even.rows]).toEqual([
      [[1, 3], [], [], [5, 7]],
      [2, 4],
    ]);
  });

  test('parts that took different branches are gathered after they rejoin', async () => {
    const [out, seven] = [namedSink('out'), namedSink('seven')];
    const routed = () =>
      lists().route((n) => (n === 7 ? 'seven' : parity(n)), {
        odd: (flow) => flow.transform((n) => -n),
        even: (flow) => flow.delay(5),
        seven,
      });
    await run(() => partsTo(out)(routed()));
    expect([out.rows.map(String).toSorted(), seven.rows]).toEqual([['', '-1,2,-3', '-5', '4'], [7]]);
  });

  test('a tap may gather what the flow does not, and a failed part leaves one dead letter', async () => {
    const store = await testStore();
    const [groups, parts] = [namedSink('groups'), namedSink('parts')];
    await run(() => lists().transform(failOn(5)).tap(partsTo(groups)).write(parts), { store });
    expect([groups.rows, parts.rows]).toEqual([
      [[1, 2, 3], [], [4]],
      [1, 2, 3, 4, 7],
    ]);
    expect(await deadLetters(store)).toMatchObject([{ stage: 'tap-1.aggregate-1', message: { original: [5, 7] } }]);
    expect(await heldKeys(store)).toEqual([]);
  });

  test('a part that an error route takes is left out of its group, and may be split again there', async () => {
    const [groups, failures] = [namedSink('groups'), namedSink('failures')];
    const caught = () =>
      lists()
        .transform(failOn(2))
        .onError((failed) => partsTo(failures)(failed.split(({ message, stage }) => [message, stage])));
    await run(() => partsTo(groups)(caught()));
    expect([groups.rows, failures.rows]).toEqual([[[1, 3], [], [4], [5, 7]], [[2, 'transform-1']]]);
  });
});

describe('multicast and tap', () => {
  test('one read fills a table, a file and results, each with the columns and values of the source', async () => {
    const { path, write } = folder();
    const store = await testStore();
    write('in.csv', 'id,amount\n1,1.50\n2,2.00\n');
    const table = () => sql(`sqlite:${path('a.db')}`).table('t', { create: true });
    const build = () =>
      read(csv(path('in.csv'), { columns: { id: 'integer', amount: 'decimal' } })).multicast({
        table: table(),
        file: (flow) => flow.transform((row) => Object.assign(row, { id: -row.id })).write(csv(path('out.csv'))),
        recent: results('recent'),
      });
    const summary = await run(build, { store });
    expect(summary).toMatchObject({ status: 'completed', read: 2, written: 6 });
    expect(summary.stages['multicast-1']).toMatchObject({ in: 2, created: 4, out: 6 });
    const rows = [
      { id: 1, amount: '1.50' },
      { id: 2, amount: '2.00' },
    ];
    await run(() => read(table()).write(results('table')), { store, definition: { name: 'copy' } });
    expect([await storedResults(store, 'recent'), await storedResults(store, 'table')]).toEqual([rows, rows]);
    expect(readFileSync(path('out.csv'), 'utf8').split(/\r?\n/)).toEqual(['id,amount', '-1,1.50', '-2,2.00', '']);
    expect(await run(build, { store })).toMatchObject({ status: 'completed', completedBefore: true });
  });

  test('a slow branch stops the source, while the others take what was read', async () => {
    const { open, opened } = gate();
    const source = listSource(range(500));
    const [slow, fast] = [namedSink('slow', { beforeCommit: () => opened }), namedSink('fast')];
    const execution = start(() => poll(source, { pageSize: 10 }).multicast({ slow, fast }, { capacity: 50 }), {
      drain: true,
    });
    await vi.waitFor(() => expect(fast.rows).toHaveLength(50), 20_000);
    expect(execution.progress().queues[0]).toMatchObject({ name: 'multicast-1.slow.queue', depth: 50 });
    expect(source.position).toBeLessThan(100);
    open();
    await execution.finished;
    expect([slow.rows, fast.rows]).toEqual([range(500), range(500)]);
  });

  test('no file is published unless all branches get through', async () => {
    const { path } = folder();
    const store = await testStore();
    const build = (bad) => () =>
      numbers(3)
        .tap((flow) => flow.delay(50).transform(failOn(bad)).write(results('r')))
        .write(jsonl(path('out.jsonl')));
    expect((await run(build(3), { store })).error?.message).toContain('The message is already in the store');
    expect(existsSync(path('out.jsonl'))).toBe(false);
    await run(build(0), { store });
    expect([readFileSync(path('out.jsonl'), 'utf8'), await storedResults(store, 'r')]).toEqual([
      '1\n2\n3\n',
      [1, 2, 3],
    ]);
  });

  test('each branch has idempotency keys of its own, the same after a restart', async () => {
    const store = await testStore();
    const seen = new Map<string, string>();
    const noting = (name, bad) => (flow) =>
      flow
        .transform((n, { idempotencyKey }) => {
          seen.set(idempotencyKey, `${name}${n}`);
          return failOn(bad)(n);
        })
        .write(results(name));
    await run(() => numbers(2).multicast({ a: noting('a', 2), b: noting('b', 2) }), { store });
    await run(() => numbers(2).multicast({ b: noting('b', 0), a: noting('a', 0) }), { store });
    expect([...seen.values()].toSorted()).toEqual(['a1', 'a2', 'b1', 'b2']);
  });
});

describe('an error route', () => {
  test.each([false, true])('takes a message after its retries, also behind a queue (%s)', async (isQueued) => {
    const [out, refunds] = [namedSink('out'), namedSink('refunds')];
    const charge = vi.fn<(n: number) => number>(failOn(2));
    const summary = await run(() =>
      (isQueued ? numbers(3).queue('q') : numbers(3))
        .transform(charge, { name: 'charge', retry: { maxAttempts: 3, backoff: 1 } })
        .onError(refunds)
        .write(out),
    );
    expect(charge).toHaveBeenCalledTimes(5);
    expect(out.rows).toEqual([1, 3]);
    expect(refunds.rows).toMatchObject([
      { message: 2, stage: 'charge', place: 'list record 2', error: { name: 'Error', message: 'no 2' } },
    ]);
    expect(summary).toMatchObject({ status: 'completed', written: 3, deadLetters: 0 });
  });

  test('takes only the failures of the stage before it, and its own are bad records', async () => {
    const store = await testStore();
    const build = () =>
      numbers(3, { skip: { limit: 2 } })
        .transform(failOn(1))
        .transform(failOn(2))
        .onError((failed) => failed.transform(({ message }) => failOn(2)(message)).write(results('r')))
        .write(results('out'));
    await run(build, { store });
    expect((await deadLetters(store)).map(({ stage, place }) => [stage, place])).toEqual([
      ['transform-1', 'list record 1'],
      ['onError-1.transform-1', 'list record 2'],
    ]);
  });

  test('takes a message whose wait has timed out', async () => {
    const late = namedSink('late');
    await run(() =>
      numbers(2)
        .waitUntil((n) => n === 1, { every: 1, timeout: 20 })
        .onError(late)
        .write(results('out')),
    );
    expect(late.rows).toMatchObject([{ message: 2, stage: 'waitUntil-1' }]);
  });
});

test.each([
  [(flow) => flow.route('kind', {}), 'route() needs at least one branch'],
  [(flow) => flow.route(7, { a: results('a') }), "must be a field's name or a function, but it is 7"],
  [(flow) => flow.route('kind', { a: 'a.csv' }), "the branch 'a' of route() must be a sink, or a function of a flow"],
  [(flow) => flow.route('kind', { a: () => {} }), 'with or without a sink, but it returned undefined'],
  [(flow) => flow.multicast({ a: (a) => a }), 'ended with .write(sink), but it returned a flow with no sink'],
  [(flow) => flow.multicast({ a: () => flow.write(results('a')) }), 'but it returned another flow'],
  [(flow) => flow.multicast({ a: jsonl('x'), b: jsonl('x') }), 'both multicast-1.a.write and multicast-1.b.write'],
  [(flow) => flow.tap(results('a'), { size: 1 }), "tap() has no option 'size'"],
  [(flow) => flow.onError(results('a')).write(results('b')), 'onError() must come right after a stage that calls'],
  [(flow) => flow.route('k', { a: (a) => a.split((n) => [n]) }).write(results('b')), 'must aggregate what it splits'],
])('a wrong fan-out is refused by name (%#)', async (finish, message) => {
  expect(await run(() => finish(numbers(1)))).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining(message) },
  });
});

test('each tap gets the messages as they were at its place, even if a component changes them in their chunk', async () => {
  const [before, after, main] = ['before', 'after', 'main'].map((name) => namedSink(name));
  const zeroing = {
    kind: 'zeroing',
    operator: () => map((chunk: { values: number[] }) => (chunk.values.fill(0), chunk)),
  };
  await run(() => numbers(3).tap(before!).pipe(zeroing).tap(after!).write(main!));
  expect([before!.rows, after!.rows]).toEqual([range(3), [0, 0, 0]]);
});
