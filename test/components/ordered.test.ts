import fc from 'fast-check';
import { BsonValue, FatalError, from, poll, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { describe, expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { describeWith, runSql } from '../support/servers.ts';

type Row = ReturnType<typeof JSON.parse>;

async function outputOf(flow) {
  const sink = listSink();
  const summary = await run(() => flow().write(sink));
  expect(summary.error).toBeUndefined();
  return sink.rows as Row[];
}

const list = (values, options?) => read(from<Row>(values), options);
const failureOf = async (flow, options = {}) => (await run(() => flow().write(listSink()), options)).error?.message;
const columns = { account: 'text', amount: 'decimal' } as const;

function csvFiles(texts: Record<string, string>) {
  const { path, write } = folder();
  for (const [name, text] of Object.entries(texts)) write(name, text);
  return (name, options?) => read(csv(path(name), { columns }), options);
}

/** Makes a sink's commit fail while `isDown`. */
function flakySink(failsFrom = 0) {
  const control = { isDown: true };
  const sink = listSink({
    beforeCommit: async () => {
      if (control.isDown && sink.commits.length >= failsFrom) throw new FatalError('down');
    },
  });
  return { sink, control };
}

describe('sort', () => {
  test('any value comes out as it went in', () => {
    const anything = fc.anything({
      withBigInt: true,
      withDate: true,
      withMap: true,
      withSet: true,
      stringUnit: 'binary',
    });
    const awkward = fc.constantFrom(
      '\t',
      '\n',
      '\ud800',
      'null',
      '',
      -0,
      2 ** 53 - 1,
      'é'.repeat(99),
      Buffer.from('a'),
    );
    const record = fc.dictionary(
      fc.constantFrom('a', 'b', 'c', 'd', '1', '$', '__proto__'),
      fc.oneof(anything, awkward),
      { noNullPrototype: true },
    );
    return fc.assert(
      fc.asyncProperty(
        fc.array(fc.oneof(record, anything, awkward), { minLength: 200, maxLength: 200 }),
        async (values) => {
          expect(await outputOf(() => list(values, { chunk: 50 }).sort(() => 0, { memory: 4096 }))).toEqual(values);
        },
      ),
      { seed: 6, numRuns: 5 },
    );
  });

  test('declared decimals sort by value, also after a transform, and text as text', async () => {
    const file = csvFiles({ 'a.csv': 'account,amount\n7,10.0\n007,9.5\n10,-2\n7,9.50\n' });
    const byAmount = await outputOf(() =>
      file('a.csv')
        .transform((row) => ({ ...row }))
        .sort((row) => row.amount),
    );
    expect(byAmount.map(({ amount }) => amount)).toEqual(['-2', '9.5', '9.50', '10.0']);
    const byAccount = await outputOf(() => file('a.csv').sort('account'));
    expect(byAccount.map(({ account }) => account)).toEqual(['007', '10', '7', '7']);
  });

  test('messages keep their places and ids, and a split before it ends there', async () => {
    const file = csvFiles({ 'a.csv': 'account,amount\nb a,1\nc,2\n' });
    const before = new Map();
    const rows = await outputOf(() =>
      file('a.csv')
        .split(({ account }) => account.split(' '))
        .transform((word, { headers }) => before.set(word, headers.id) && word)
        .sort((word) => word)
        .transform((word, { headers }) => [
          word,
          headers.place.replace(/.*a\.csv /, ''),
          headers.id === before.get(word),
        ]),
    );
    expect(rows).toEqual([
      ['a', 'line 2, part 2', true],
      ['b', 'line 2, part 1', true],
      ['c', 'line 3, part 1', true],
    ]);
  });

  test('a message with no usable key, or that cannot be stored, is a bad record', async () => {
    const store = await testStore();
    const sink = listSink();
    const values = [{ n: 2 }, { m: 1 }, { n: '1' }, { n: 0, call: () => {} }, { n: 1 }];
    const summary = await run(
      () =>
        list(values, { skip: { limit: 3 } })
          .sort('n')
          .write(sink),
      { store },
    );
    expect(sink.rows).toEqual([{ n: 1 }, { n: 2 }]);
    expect(summary.stages['sort-1']).toMatchObject({ in: 5, out: 2, dead: 3, held: 0 });
    expect((await deadLetters(store)).map(({ error }) => error.message.split(/[.:]/)[0])).toEqual([
      "the key 'n' is missing",
      "the key 'n' is '1', which is text, but the keys that it is compared with are a number",
      "the value at call can't be stored",
    ]);
  });

  test("a key function's fatal error is no record to skip", async () => {
    const key = () => {
      throw new FatalError('no rates');
    };
    expect(await failureOf(() => list([1], { skip: { limit: 9 } }).sort(key))).toContain('at sort-1: no rates');
  });

  test('an endless input, a later aggregate and a wrong key are refused', async () => {
    expect(await failureOf(() => poll(listSource([1])).sort((n) => n))).toContain('sort() needs all of its input');
    expect(await failureOf(() => list([]).join(poll(listSource([])), { on: 'a' }))).toContain('join() needs all');
    expect(
      await failureOf(() =>
        (
          list([])
            .split((n) => [n])
            .sort('a') as Row
        ).aggregate(),
      ),
    ).toContain('aggregate-1 has no');
    expect(await failureOf(() => list([]).sort([]))).toContain("the key of sort() must be a field's name");
  });

  test('a key may be mended while messages are held, but not changed', async () => {
    const store = await testStore();
    const sink = listSink();
    const values = [{ n: 2 }, { n: 1 }, {}];
    const sortBy = (key) => run(() => list(values, { chunk: 1 }).sort(key).write(sink), { store });
    expect((await sortBy('n')).error?.message).toContain("at sort-1: the key 'n' is missing");
    expect((await sortBy({ descending: 'n' })).error?.message).toContain(
      "the keys or options of 'sort-1' have changed",
    );
    expect((await sortBy(({ n }) => n ?? null)).status).toBe('completed');
    expect(sink.rows).toEqual([{ n: 1 }, { n: 2 }, {}]);
  });

  test('rows that a source gains once the output has begun neither break the order nor block a rerun', async () => {
    const store = await testStore();
    const values = range(300).toReversed();
    const { sink, control } = flakySink(1);
    const build = () =>
      read(listSource(values))
        .sort((n) => n, { memory: 1024 })
        .write(sink);
    expect((await run(build, { store })).status).toBe('failed');
    values.push(0);
    control.isDown = false;
    expect((await run(build, { store })).error).toBeUndefined();
    expect(sink.rows).toEqual(range(300));
  });
});

describe('join', () => {
  test('decimals meet by value and text does not, and each message is accounted for', async () => {
    const file = csvFiles({
      'a.csv': 'account,amount\n7,1.5\n007,2\n',
      'b.csv': 'account,amount\n7,1.50\n7,2\n7,1.500\n',
    });
    const sink = listSink();
    const summary = await run(() =>
      file('a.csv')
        .join(file('b.csv'), { on: ['account', 'amount'] })
        .transform(({ left, right }, { headers }) => [left.amount, right.amount, headers.place.split('/').at(-1)])
        .write(sink),
    );
    expect(sink.rows).toEqual([
      ['1.5', '1.50', 'a.csv line 2'],
      ['1.5', '1.500', 'a.csv line 2'],
    ]);
    expect(summary.stages['join-1']).toEqual({ in: 5, created: 2, out: 2, filtered: 2, merged: 3, dead: 0, held: 0 });
  });

  test('keys of different types are refused, whatever may be skipped, until they are given one', async () => {
    const skip = { skip: { limit: 9 } };
    const joinOn = (on) => () => list([{ id: 7 }], skip).join(list([{ ref: '007' }], skip), { on });
    expect(await failureOf(joinOn({ left: 'id', right: 'ref' }))).toContain(
      "'join-1' can't compare its keys: input 1 gives a number where input 2 gives text",
    );
    expect(await failureOf(joinOn({ left: 'id', right: ['ref', 'ref'] }))).toContain('as many parts on the left');
    expect(await outputOf(joinOn({ left: 'id', right: { decimal: 'ref' } }))).toEqual([
      { left: { id: 7 }, right: { ref: '007' } },
    ]);
  });

  test('each pair has copies of its own', async () => {
    const rows = await outputOf(() =>
      list([{ k: 1 }, { k: 1 }])
        .join(list([{ k: 1, uses: 0 }]), { on: 'k' })
        .transform(({ right }) => ++right.uses),
    );
    expect(rows).toEqual([1, 1]);
  });
});

describe('match', () => {
  const statusOf = async (left, right, tolerance) => {
    const rows = await outputOf(() =>
      list([{ v: left }]).match(list([{ v: right }]), { on: () => 0, within: { v: tolerance } }),
    );
    return rows
      .map(({ status }) => String(status))
      .toSorted()
      .join();
  };

  test.each([
    ['1.10', '1.00', '0.1', '0.09'],
    [0.3, '0.1', 0.2, '0.19999999999999999999'],
    ['90071992547409931.01', '90071992547409931', '0.01', '0.009'],
    [-1n, new BsonValue('decimal', '1E+2'), 101n, 100],
    ['2024-02-28', '2024-03-01', '2d', '47h'],
    ['2024-01-01T01:00:00.000001+01:00', new Date('2024-01-01'), '1ms', '0d'],
  ])('%s and %s are within %s, but not %s', async (left, right, enough, short) => {
    expect(await statusOf(left, right, enough)).toBe('matched');
    expect(await statusOf(left, right, short)).toBe('leftOnly,rightOnly');
  });

  test.each([
    ['2024-01-01', 2, "For dates, give a duration such as '3d'"],
    ['2024-02-31', '2d', "'v' is '2024-02-31', but a duration as its tolerance needs a Date"],
    ['2024-01-01T10:00', '2d', 'an ISO time with its zone'],
    [NaN, 1, "'v' is NaN"],
    [1, '-1', 'within.v must be an amount of 0 or more'],
    [1, '5%', 'within.v must be an amount of 0 or more'],
  ])('%s within %s is an error', async (v, tolerance, error) => {
    expect(await failureOf(() => list([{ v }]).match(list([]), { on: () => 0, within: { v: tolerance } }))).toContain(
      error,
    );
  });

  test('equal records pair before near ones, and a choice is never guessed', async () => {
    const ledger = [10, 10.01, 20, 30].map((amount) => ({ amount }));
    const bank = [10, 10.02, 19.99, 20.02, 40].map((value) => ({ value }));
    const within = [{ left: 'amount', right: 'value', tolerance: '0.02' }];
    const rows = await outputOf(() => list(ledger).match(list(bank), { on: () => 0, within }));
    expect(rows.map(({ status, left, right }) => [status, left?.amount, right?.value].join(' '))).toEqual([
      'matched 10 10',
      'matched 10.01 10.02',
      'ambiguous  19.99',
      'ambiguous 20 ',
      'ambiguous  20.02',
      'leftOnly 30 ',
      'rightOnly  40',
    ]);
  });

  test('a hot key whose records all lie within one tolerance is told apart by the other', async () => {
    const side = (offset) => range(5000).map((id) => ({ id, a: (id * 7 + offset) % 100, b: id * 10 + offset }));
    const rows = await outputOf(() => list(side(0)).match(list(side(1)), { on: () => 0, within: { a: 100, b: 1 } }));
    expect(rows.filter(({ left, right }) => left?.id === right?.id)).toHaveLength(5000);
  });
});

describeWith('with a database', ['postgres'], (server) => {
  test("a table's numeric column is known to be a decimal", async () => {
    const url = await server.database();
    await runSql(url, 'CREATE TABLE t (id int PRIMARY KEY, amount numeric); INSERT INTO t VALUES (1, 10.0), (2, 9.5)');
    const file = csvFiles({ 'a.csv': 'account,amount\na,10\nb,9.50\n' });
    const rows = await outputOf(() => read(sql(url).table<Row>('t')).join(file('a.csv'), { on: 'amount' }));
    expect(rows.map(({ left, right }) => [left.id, right.account])).toEqual([
      [2, 'b'],
      [1, 'a'],
    ]);
  });
});
