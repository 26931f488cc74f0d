import fc from 'fast-check';
import {
  countDeadLetters,
  discardDeadLetters,
  exportDeadLetters,
  getDeadLetter,
  listDeadLetters,
  pageOfDeadLetters,
  read,
  resetJob,
  summarizeDeadLetters,
} from 'millrace';
import papa from 'papaparse';
import { expect, test } from 'vitest';
import { listSink, listSource, range, toArray } from '../support/flows.ts';
import { describeStores } from '../support/stores.ts';
import { jobBench } from './support.ts';

const skip = { limit: 10_000 };

/** Multiples of 2 fail with a RangeError, other multiples of 3 with a TypeError, and the sink refuses the rest. */
function mixed(count: number) {
  const check = (n: number) => {
    if (n % 2 === 0) throw new RangeError(`even ${n}`);
    if (n % 3 === 0) throw new TypeError(`triple ${n}`);
    return n;
  };
  return () =>
    read(listSource(range(count)), { skip, chunk: 5 })
      .transform(check)
      .write(listSink({ refuse: () => true }));
}

async function allPages(store, query) {
  const ids: string[] = [];
  let after: string | undefined;
  do {
    const page = await pageOfDeadLetters(store, { ...query, after });
    expect(page.letters.length).toBeLessThanOrEqual(query.limit);
    ids.push(...page.letters.map(({ id }) => id));
    after = page.next;
  } while (after);
  return ids;
}

describeStores((newStore) => {
  async function threeRuns() {
    const url = await newStore();
    const [one, two] = [
      await jobBench(url, mixed(12), { name: 'a', identity: 'run' }),
      await jobBench(url, mixed(6), { name: 'a-b' }),
    ];
    for (const job of [one, two, one]) await job.run();
    return one;
  }

  test('pages and counts agree with the whole list, for any filter', async () => {
    const { store, letters } = await threeRuns();
    const all = await letters();
    expect(all).toHaveLength(30);
    const maybe = <T>(values: T[]) => fc.option(fc.constantFrom(...values), { nil: undefined, freq: 2 });
    const filters = fc.record({
      job: maybe(['a', 'a-b', 'none']),
      instance: maybe(all.map(({ instance }) => instance)),
      stage: maybe(['write', 'transform-1']),
      error: maybe(['RangeError', 'TypeError']),
      since: maybe(all.map(({ failedAt }) => failedAt)),
      until: maybe(all.map(({ failedAt }) => failedAt)),
      search: maybe(['EVEN 1', 'record 3']),
    });
    await fc.assert(
      fc.asyncProperty(filters, fc.integer({ min: 2, max: 9 }), async (filter, limit) => {
        const { job, instance, stage, error, since, until, search } = filter;
        const expected = all.filter(
          (each) =>
            [
              [job, each.job],
              [instance, each.instance],
              [stage, each.stage],
              [error, each.error.name],
            ].every(([wanted, found]) => (wanted ?? found) === found) &&
            each.failedAt >= (since ?? each.failedAt) &&
            (!until || each.failedAt < until) &&
            `${each.place}|${each.error.message}`.toLowerCase().includes(search?.toLowerCase() ?? ''),
        );
        expect(await allPages(store, { ...filter, limit })).toEqual(expected.map(({ id }) => id));
        expect(await countDeadLetters(store, filter)).toBe(expected.length);
      }),
      { seed: 7, numRuns: 80 },
    );
  }, 60_000);

  test('a discard removes what fits, once, and a reset leaves nothing of the rest', async () => {
    const { store, letters } = await threeRuns();
    const { id } = (await toArray(listDeadLetters(store, { job: 'a', error: 'TypeError' })))[0]!;
    expect(await getDeadLetter(store, id)).toMatchObject({ job: 'a', message: 3 });
    const discards = await Promise.all([1, 2].map(() => discardDeadLetters(store, { job: 'a', stage: 'transform-1' })));
    expect(discards[0]!.discarded + discards[1]!.discarded).toBe(16);
    expect(await getDeadLetter(store, id)).toBeUndefined();
    expect(await summarizeDeadLetters(store, { job: 'a' })).toEqual([
      { job: 'a', stage: 'write', error: 'Error', count: 8 },
    ]);

    await resetJob(store, 'a');
    expect((await letters()).map(({ job }) => job)).toEqual(Array(6).fill('a-b'));
    const left = await store.state.scan({ from: 'dead', to: 'deae' }, 1000);
    expect(left.filter(({ key }) => key.split('/')[1] !== 'a-b')).toEqual([{ key: 'dead-made/a', value: '24' }]);
  });
});

test('a search looks at a bounded number of letters for each page', async () => {
  const { store, run } = await jobBench('memory:', () =>
    read(listSource(range(6000)), { skip }).write(listSink({ refuse: () => true })),
  );
  await run();
  const first = await pageOfDeadLetters(store, { search: 'record 5999' });
  expect(first).toEqual({ letters: [], next: expect.any(String) });
  expect(await pageOfDeadLetters(store, { search: 'record 5999', after: first.next })).toMatchObject({
    letters: [{ message: 5999 }],
  });
  await expect(pageOfDeadLetters(store, { limit: 1001 })).rejects.toThrow(
    'limit must be a whole number from 1 to 1000',
  );
  for (const empty of [{}, { ids: undefined }])
    await expect(discardDeadLetters(store, empty)).rejects.toThrow('all: true');
  await expect(discardDeadLetters(store, { jobs: 'test' } as never)).rejects.toThrow("has no option 'jobs'");
});

test("an export keeps users' text as text in a spreadsheet", async () => {
  const marked = [
    '=1+1',
    ' =SUM(A1)\nmore',
    '+49 30 1234',
    '-x',
    '@cmd',
    '＝1',
    '\tx',
    '00123',
    '4111111111111111',
    '1e5',
    '3/4',
    '2026-01-31',
    'TRUE',
    "'quoted",
    'Jan 5',
    '10:30 PM',
  ];
  const plain = ['Zoë, "東京"\r\nline', 'x;=1+1', '7,abc'];
  const refuse = (text) => Promise.reject(new Error(text));
  const { store, run } = await jobBench('memory:', () =>
    read(listSource([...marked, ...plain]), { skip })
      .transform(refuse)
      .write(listSink()),
  );
  await run();
  const file = (await toArray(exportDeadLetters(store))).join('');
  expect(file.startsWith('\uFEFF"id",')).toBe(true);
  const { data } = papa.parse<Record<string, string>>(file.trim(), { header: true });
  const expected = [...marked.map((text) => `'${text}`), ...plain];
  expect([data.map(({ message }) => message), data.map(({ reason }) => reason)]).toEqual([expected, expected]);

  const lines = (await toArray(exportDeadLetters(store, {}, { format: 'jsonl' }))).join('').trim().split('\n');
  expect(lines.map((line) => JSON.parse(line).message)).toEqual([...marked, ...plain]);
});
