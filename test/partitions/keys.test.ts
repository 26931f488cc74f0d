import fc from 'fast-check';
import { eachOf, FatalError, read, sharedQueue } from 'millrace';
import { csv } from 'millrace/channels';
import { expect, test } from 'vitest';
import { capturedLog, deadLetters, heldKeys, listSink, listSource, range, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';
import { readIn, runHere, sinkByPartition } from './support.ts';

const entries = range(60).map((id) => ({ id, account: `A${id % 9}`, day: id % 4 }));
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).toSorted();

async function outputOf(flowOf) {
  const sink = sinkByPartition();
  const { status, error } = await runHere(() => flowOf().write(sink));
  return {
    status,
    error: error?.message,
    rows: sorted(Object.values(sink.rows()).flat()),
    count: Object.keys(sink.rows()).length,
  };
}

test('the partitions of a hash are exactly the records, and keys that may be equal share one', async () => {
  const key = fc.oneof(
    fc.constantFrom(7, 7n, '7', '7.00', null, undefined, NaN, true),
    fc.string(),
    fc.integer(),
    fc.date(),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(key), fc.integer({ min: 1, max: 7 }), async (keys, count) => {
      const { rows, byId } = await readIn(listSource(keys.map((each, id) => ({ id, key: each }))), {
        hash: 'key',
        count,
      });
      expect(rows.map(({ id }) => id).toSorted((a, b) => a - b)).toEqual(range(keys.length, 0));
      expect(Object.values(byId).filter((own) => own.some((row) => Number(row.key) === 7)).length).toBeLessThan(2);
    }),
    { seed: 7, numRuns: 40 },
  );
});

test('a hash spreads keys that have a pattern, and puts each where it always has', async () => {
  const { sizes, byId } = await readIn(listSource(range(8000).map((n) => n * 64)), { hash: (n) => n, count: 4 });
  expect(sizes.map((size) => Math.round(size / 400))).toEqual([5, 5, 5, 5]);
  expect(Object.values(byId).map(([first]) => first)).toMatchInlineSnapshot(`
    [
      192,
      256,
      128,
      64,
    ]
  `);
});

test('a list of values has a partition for all others, and for null', async () => {
  const source = listSource(['DE', 'US', null, 'AT', 'FR'].map((country) => ({ country })));
  const countries = async (values, by: unknown = 'country') =>
    Object.entries((await readIn(source, { by, values })).byId)
      .map(([id, rows]) => `${id}: ${rows.map(({ country }) => String(country)).join()}`)
      .toSorted();
  expect(await countries({ dach: ['DE', 'AT'], us: ['US'] })).toEqual(['dach: DE,AT', 'other: null,FR', 'us: US']);
  expect(await countries(['early'], ({ country }) => (country < 'E' ? 'early' : 'late'))).toEqual([
    'early: DE,AT',
    'other: US,null,FR',
  ]);
  expect((await readIn(source, { by: 'country', values: { a: ['DE'], b: ['US', 'DE'] } })).error).toBe(
    "the partitions overlap: both a and b have 'DE'",
  );
});

test('a bad line is one dead letter under a hash, and with no skip it can be mended', async () => {
  const { write } = folder();
  const text = `id\n${range(40).join('\n')}\n`;
  const source = csv(write('in.csv', text.replace('\n33\n', '\nx\n')), { columns: { id: 'integer' } });
  const partitions = { hash: 'id', count: 3 } as const;
  expect((await readIn(source, partitions)).letters).toEqual([expect.stringContaining('in.csv line 34')]);
  const [sink, store] = [sinkByPartition(), await testStore()];
  const load = () => runHere(() => read(source, { partitions, chunk: 2 }).write(sink), { store });
  expect((await load()).error?.message).toContain('in.csv line 34');
  write('in.csv', text);
  expect((await load()).status).toBe('completed');
  expect(sorted(Object.values(sink.rows()).flat())).toEqual(sorted(range(40).map((id) => ({ id }))));
});

test('a key that loses records is never taken for a success, and one that none has is pointed out', async () => {
  const source = csv(folder().write('in.csv', `id\n${range(40).join('\n')}\n`));
  const { lines, log } = capturedLog();
  const runWith = (by) =>
    runHere(() => read(source, { partitions: { by, values: ['early'], threads: 1 } }).write(sinkByPartition()), {
      log,
    });
  let calls = 0;
  expect(await runWith(() => (calls++ < 10 ? 'early' : 'late'))).toMatchObject({
    status: 'refused',
    error: { message: expect.stringMatching(/some records of .*in.csv twice, or not at all/) },
  });
  expect((await runWith(async () => 'early')).error?.message).toContain('must not be async');
  expect((await runWith('typo')).status).toBe('completed');
  expect(lines.filter(({ msg }) => msg.includes("has the key of the partitions, 'typo'"))).toHaveLength(1);
});

/** Each partition in turn finds the ids that `found` gives, in a source with no fingerprint, as a table or an API is. */
async function readChanging(found: (turn: number) => number[], by: (id: number, turn: number) => string) {
  let turn = -1;
  const source = {
    identity: 'a table',
    async openReader() {
      const values = found(++turn);
      let page: unknown = { values, keys: values, position: 1 };
      return { read: async () => ([page, (page = 'end')] as 'end'[])[0]!, close() {} };
    },
  };
  const [{ lines, log }, sink] = [capturedLog(), listSink()];
  const partitions = { by: (id) => by(id, turn), values: ['a'], threads: 1 };
  const { status, error } = await runHere(() => read(source, { partitions }).write({ ...sink, inParallel: false }), {
    log,
  });
  const warnings = lines.filter(({ msg }) => msg.includes('found different records in a table')).length;
  return { status, error: error?.message, warnings, written: sink.rows.length };
}

test('a key that goes by time or chance is refused for any source, and one that has only changed is pointed out', async () => {
  const refused = (words) => ({ status: 'refused', error: expect.stringContaining(words), warnings: 0, written: 0 });
  const uneven = refused('some records of a table twice, or not at all');
  const [steady, growing] = [() => range(200), (turn) => range(200 + 3 * turn)];
  const upTo = (last) => (id) => (id <= last ? 'a' : 'b');
  expect(await readChanging(steady, upTo(50))).toEqual({ status: 'completed', warnings: 0, written: 200 });
  expect(await readChanging(steady, (id, turn) => upTo(50 + turn)(id))).toEqual(uneven);
  expect(await readChanging(steady, (id, turn) => upTo(50 - turn)(id))).toEqual(uneven);
  // One is lost and one is doubled, so the count is right.
  expect(await readChanging(steady, (id, turn) => (id === 7 + turn ? 'a' : 'b'))).toEqual(uneven);
  expect(await readChanging(growing, (id, turn) => upTo(50 + 10 * turn)(id))).toEqual(uneven);
  let calls = 0;
  expect(await readChanging(steady, () => 'ab'[calls++ % 2]!)).toEqual(refused('gave two keys for one record'));

  expect(await readChanging(growing, upTo(50))).toEqual({ status: 'completed', warnings: 0, written: 203 });
  expect(await readChanging(growing, upTo(500))).toEqual({ status: 'completed', warnings: 1, written: 200 });
});

test('eachOf() asks for its list once, and names the partitions by it', async () => {
  const [sink, store] = [sinkByPartition(), await testStore()];
  const lists = [
    [
      { id: 'eu', size: 1 },
      { id: 'us', size: 2 },
    ],
    [],
  ];
  let isBroken = true;
  const regions = () =>
    eachOf(
      async () => lists.shift()!,
      ({ size }) => listSource(range(size)),
    );
  const check = (n) => (isBroken && n === 2 ? Promise.reject(new FatalError('down')) : n);
  const load = () => runHere(() => read(regions(), { partitions: true }).transform(check).write(sink), { store });
  expect((await load()).error?.message).toBe('partition us: list record 2, at transform-1: down');
  isBroken = false;
  await load();
  expect([sink.rows(), lists]).toEqual([{ eu: [1], us: [1, 2] }, [[]]]);
});

test.each([
  [[{ to: 10 }, { from: 11 }], 'leave a gap: 1 ends at 10, and 2 starts at 11'],
  [
    [
      { from: 1, to: 10 },
      { from: 9, to: 20 },
    ],
    'overlap: 1 ends at 10, and 2 starts at 9',
  ],
  [[{ from: 1 }, { from: 9 }], 'overlap: 1 has no end'],
  [[{ from: 9, to: 1 }], 'overlap: 1 starts at 9, and ends at 1'],
  [['eu', 'eu'], "overlap: there are two with the id 'eu'"],
  [range(1001), 'more than the limit of 1000'],
])('a plan with a gap or an overlap is refused before anything runs: %#', async (values, message) => {
  const { rows, error } = await readIn(
    eachOf<unknown, number>(values, () => listSource([1])),
    true,
  );
  expect([rows, error]).toEqual([[], expect.stringContaining(message)]);
});

const reading = (partitions) => read(listSource(entries), { partitions });
const bank = (partitions?) =>
  read(listSource(entries.slice(20).map(({ id, account }) => ({ ref: String(id), owner: account }))), { partitions });
const byAccount = { hash: 'account', count: 3 };

test.each<[string, unknown, Function]>([
  [
    'a count alone',
    3,
    (partitions) =>
      reading(partitions)
        .filter(() => true)
        .aggregateBy('account'),
  ],
  ['a count, behind a queue', 3, (partitions) => reading(partitions).queue('waiting').dedupe('day')],
  [
    'a part of the key',
    byAccount,
    (partitions) => reading(partitions).dedupe(['day', 'account']).aggregateBy('account'),
  ],
  [
    'a key that is renamed',
    byAccount,
    (partitions) =>
      reading(partitions)
        .transform(({ id, account }) => ({ id, owner: account }))
        .aggregateBy('owner'),
  ],
  [
    'one side of a join',
    3,
    (partitions) => reading(partitions).join(bank(), { on: { left: 'account', right: 'owner' }, type: 'full' }),
  ],
  [
    'a part of the key of a match, and a stage behind it',
    byAccount,
    (partitions) =>
      reading(partitions)
        .match(bank(), { on: { left: ['id', 'account'], right: ({ ref, owner }) => [Number(ref), owner] } })
        .aggregateBy(({ left }) => left!.account, {
          initial: 0,
          reduce: (count, { right }) => count + (right ? 1 : 0),
        }),
  ],
  [
    'both sides of a match, which are changed on their way',
    byAccount,
    (partitions) =>
      reading(partitions)
        .transform((entry) => ({ ...entry }))
        .match(
          bank(partitions && { hash: 'owner' }).transform(({ ref, owner }) => ({ id: Number(ref), account: owner })),
          { on: ['account', 'id'] },
        ),
  ],
])('a keyed stage gives what it gives unpartitioned, with %s', async (_, partitions, flowOf) => {
  const whole = await outputOf(() => flowOf(undefined));
  expect(whole).toMatchObject({ status: 'completed', count: 1 });
  expect(await outputOf(() => flowOf(partitions))).toEqual({ ...whole, count: 3 });
});

test.each<[Function, string]>([
  [
    () => reading(byAccount).aggregateBy('day'),
    "aggregateBy-1 goes by 'day', and must see all of a key in one partition",
  ],
  [() => reading(3).dedupe('id').aggregateBy('account'), "but the partitions go by 'id'"],
  [() => reading({ range: 'id' }).sort('day'), "but the partitions go by ranges of 'id'"],
  [
    () =>
      reading(3)
        .transform((entry) => entry)
        .dedupe('id'),
    'are changed on their way to it',
  ],
  [() => reading(3).join(bank(4), { on: { left: 'account', right: 'owner' } }), 'they differ in count'],
  [
    () => reading({ range: 'account' }).join(bank(), { on: { left: 'account', right: 'owner' } }),
    'Use partitions: { hash }',
  ],
  [
    () => reading(byAccount).join(bank({ hash: 'ref' }), { on: { left: 'account', right: 'owner' } }),
    "the partitions go by 'ref'",
  ],
  [
    () =>
      reading(byAccount)
        .transform((entry) => ({ ...entry, account: 'A1' }))
        .aggregateBy('account'),
    'is not the one that the partitions go by',
  ],
  [() => reading(3), "list can't be cut into partitions"],
  [() => read(sharedQueue('inbox'), { partitions: { hash: String } }), 'can be taken only once'],
  [() => reading({ hash: 'id', range: 'id' }), 'takes only one of range, hash and by'],
  [() => reading(0), 'must be a whole number from 1 to 1000'],
])('a flow whose partitions would part a key is refused: %#', async (flowOf, message) => {
  expect(await outputOf(flowOf)).toMatchObject({ status: 'refused', error: expect.stringContaining(message) });
});

test('a sort is refused where its partitions would go into one file', async () => {
  const { path } = folder();
  const sortInto = (name) =>
    runHere(() =>
      reading(2)
        .sort('account')
        .write(csv(path(name))),
    );
  expect((await sortInto('out.csv')).error?.message).toContain('would not be in order');
  expect((await sortInto('{partition}.csv')).status).toBe('completed');
});

test("a row that a consolidated sink refuses is a dead letter with its source's line, within the step's limit", async () => {
  const source = csv(folder().write('in.csv', `id\n${range(9).join('\n')}\nx\n`), { columns: { id: 'integer' } });
  const store = await testStore();
  const sink = { ...listSink<{ id: number }>({ refuse: ({ id }) => id === 8 }), inParallel: false };
  const load = (limit) => runHere(() => read(source, { partitions: 2, skip: { limit } }).write(sink), { store });
  expect((await load(1)).error?.message).toContain('in.csv line 9, at write: refused');
  expect(await load(2)).toMatchObject({ status: 'completed', written: 8, deadLetters: 1 });
  expect(sink.rows.map(({ id }) => id)).toEqual([1, 2, 3, 4, 5, 6, 7, 9]);
});

test("a bad record of eachOf() can be read again by its own source's rules", async () => {
  const files = folder();
  const source = eachOf([files.write('in.csv', 'id\nx\n')], (file) => csv(file, { columns: { id: 'integer' } }));
  const store = await testStore();
  await runHere(() => read(source, { partitions: true, skip: { limit: 1 } }).write(listSink()), { store });
  const [letter] = await deadLetters(store);
  expect(await source.reparse!('7', letter!.raw!.hint)).toEqual({ id: 7 });
});

test('values reach a consolidated sink as they were', async () => {
  const cell = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('', '\x7f', '\ud800', null, undefined, 7n, new Date(5), [1], Buffer.from('a')),
  );
  const alike = fc.array(fc.record({ text: fc.string({ unit: 'binary' }), cell }, { noNullPrototype: true }));
  await fc.assert(
    fc.asyncProperty(
      fc.oneof(alike, fc.array(fc.oneof(cell, fc.constantFrom({}, { a: 1 }, { a: 1, b: 2 }, { b: 2, a: 1 })))),
      async (rows) => {
        const [sink, store] = [{ ...listSink(), inParallel: false }, await testStore()];
        await runHere(
          () =>
            read(
              eachOf([1], () => listSource<unknown>(rows)),
              { partitions: true },
            ).write(sink),
          { store },
        );
        expect(sink.rows).toStrictEqual(rows);
        expect(await heldKeys(store)).toEqual([]);
      },
    ),
    { seed: 7, numRuns: 40 },
  );
});

test('keys and fields are typed with no annotation', () => {
  const files = folder();
  files.write(
    'flow.ts',
    `import { eachOf, read } from 'millrace';
    import { csv, jsonl } from 'millrace/channels';
    const source = csv('in.csv', { columns: { id: 'integer', country: 'text' } });
    read(source, { partitions: { hash: (row) => row.country.toUpperCase(), count: 4 } }).filter((row) => row.id > 0);
    read(source, { partitions: { by: 'country', values: ['DE'], threads: 2 } });
    read(eachOf(async () => [{ id: 'eu' }], ({ id }) => csv(id, { columns: { n: 'integer' } })), { partitions: true })
      .transform((row) => row.n.toFixed()).write(jsonl('out'));
    // @ts-expect-error
    read(source, { partitions: { hash: 'county' } });
    // @ts-expect-error
    read(source, { partitions: { range: 'county' } });
    // @ts-expect-error
    read(source, { partitions: { by: 'country' } });`,
  );
  expect(typeErrors(files)).toBe('');
});
