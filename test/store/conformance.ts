import { setTimeout } from 'node:timers/promises';
import { listResults, PreciseDate, read, readResults, results, type Store } from 'millrace';
import { expect, test } from 'vitest';
import { deadLetters, listSource, range, run, storedResults, toArray } from '../support/flows.ts';

type Open = () => Promise<Store>;

/** What every store must do. */
export function storeConformance(open: Open) {
  leaseConformance(open);
  stateConformance(open);
  resultsConformance(open);
}

export async function owned(open: Open) {
  const store = await open();
  return { store, fence: { name: 'lane', token: (await store.lanes.acquire('lane', 'me', 60_000))! } };
}

function leaseConformance(open: Open) {
  test('a held lease is given only to one who names its token, and tokens rise', async () => {
    const { store, fence } = await owned(open);
    expect(await store.lanes.acquire('lane', 'other', 1000)).toBeUndefined();
    expect(await store.lanes.acquire('lane', 'other', 1000, fence.token - 1)).toBeUndefined();
    const token = (await store.lanes.acquire('lane', 'other', 60_000, fence.token))!;
    expect(token).toBeGreaterThan(fence.token);
    await store.lanes.release(fence);
    expect(await store.lanes.holding('lane')).toMatchObject({ token, holder: 'other', expired: false });
    await store.lanes.release({ name: 'lane', token });
    expect(await store.lanes.holding('lane')).toBeUndefined();
    expect(await store.lanes.acquire('lane', 'third', 1000)).toBeGreaterThan(token);
  });

  test("an expired lease stays its owner's until another takes it", async () => {
    const { store, fence } = await owned(open);
    await store.lanes.renew([fence], 0);
    await setTimeout(5);
    await store.lanes.commit(fence, { changes: [['a', '1']] });
    expect(await store.lanes.renew([fence], 0)).toBe(true);
    await setTimeout(5);
    expect(await store.lanes.acquire('lane', 'other', 1000)).toBeGreaterThan(fence.token);
    expect(await store.lanes.renew([fence], 1000)).toBe(false);
    await expect(store.lanes.commit(fence, { changes: [['a', '2']] })).rejects.toMatchObject({
      kind: 'elsewhere',
    });
    expect(await store.state.get(['a'])).toEqual(['1']);
  });

  test('one call renews all leases that are still held, and says whether they all were', async () => {
    const { store, fence } = await owned(open);
    const second = { name: 'second', token: (await store.lanes.acquire('second', 'me', 0))! };
    expect(await store.lanes.renew([fence, second], 0)).toBe(true);
    await store.lanes.acquire('lane', 'other', 0, fence.token);
    expect(await store.lanes.renew([fence, second], 60_000)).toBe(false);
    await setTimeout(5);
    expect(await store.lanes.holding('second')).toMatchObject({ expired: false });
    expect(await store.lanes.holding('lane')).toMatchObject({ expired: true });
  });

  test('a sweep leaves held leases alone, and lets no earlier owner back in', async () => {
    const { store, fence } = await owned(open);
    const expired = { name: 'expired', token: (await store.lanes.acquire('expired', 'me', 0))! };
    const later = (await store.lanes.acquire('lane', 'other', 60_000, fence.token))!;
    await store.lanes.release({ name: 'lane', token: later });
    await setTimeout(20);
    await store.lanes.sweep(later + 10);
    await store.lanes.commit(expired, { changes: [['a', '1']] });
    await expect(store.lanes.commit(fence, { changes: [['a', '2']] })).rejects.toMatchObject({ kind: 'elsewhere' });
    expect(await store.lanes.acquire('lane', 'third', 1000)).toBeGreaterThan(later);
    expect(await store.state.get(['a'])).toEqual(['1']);
  });

  test('of many who ask for a free lease at once, one gets it', async () => {
    const store = await open();
    const tokens = await Promise.all(range(8).map((n) => store.lanes.acquire('lane', `$holder ${n}`, 60_000)));
    const winner = tokens.findIndex(Boolean);
    expect(tokens.filter(Boolean)).toHaveLength(1);
    expect(await store.lanes.holding('lane')).toEqual({
      token: tokens[winner],
      holder: `$holder ${winner + 1}`,
      expiresAt: expect.closeTo(tokens[winner]! + 60_000, -3),
      expired: false,
    });
  });
}

function stateConformance(open: Open) {
  test('keys are read by name and in order, and the last change of a key wins', async () => {
    const { store, fence } = await owned(open);
    const changes = [
      ['b', '2'],
      ['a', '0'],
      ['a/x', 'ü'],
      ['c', '3'],
      ['a', '1'],
      ['b', undefined],
      ['d', '4'],
    ] as const;
    await store.lanes.commit(fence, { changes });
    expect(await store.state.get(['c', 'b', 'a'])).toEqual(['3', undefined, '1']);
    expect((await store.state.scan({ from: 'a', to: 'd' }, 9)).map(({ value }) => value)).toEqual(['1', 'ü', '3']);
    expect(await store.state.scan({ from: 'a', to: 'z' }, 1)).toEqual([{ key: 'a', value: '1' }]);
    expect(await store.state.scanKeys({ from: 'a', to: 'd' }, 9)).toEqual(['a', 'a/x', 'c']);
    expect(await store.state.scanKeys({ from: 'a/', to: 'z' }, 2)).toEqual(['a/x', 'c']);
  });

  test('of those who change a record from the same value, one wins', async () => {
    const { records } = await open();
    const later = Date.now() + 60_000;
    const race = async (from) =>
      (await Promise.all(range(5).map((n) => records.compareAndSet('r', from, `${from}${n}`, later)))).filter(Boolean);
    expect(await race(undefined)).toHaveLength(1);
    expect(await race(await records.get('r'))).toHaveLength(1);
    const value = await records.get('r');
    expect([value, Math.abs(records.now() - Date.now()) < 5000]).toEqual([
      expect.stringMatching(/^undefined\d\d$/),
      true,
    ]);
    expect(await records.compareAndSet('r', 'other', undefined, 0)).toBe(false);
    expect(await records.compareAndSet('r', value, undefined, 0)).toBe(true);
    expect(await records.get('r')).toBeUndefined();
  });

  test('of a record that starts with what is known, only that is given', async () => {
    const { records } = await open();
    expect(await records.get('r', '$ab')).toBeUndefined();
    await records.compareAndSet('r', undefined, '$ab€ and more', Date.now() + 60_000);
    const found = await Promise.all(['$ab', '$ac', '$abc', '$ab'.repeat(9)].map((known) => records.get('r', known)));
    expect(found).toEqual(['$ab', ...Array(3).fill('$ab€ and more')]);
  });

  test('a scan is bounded in bytes, but never empty', async () => {
    const { store, fence } = await owned(open);
    await store.lanes.commit(fence, { changes: range(4).map((key) => [`k${key}`, 'x'.repeat(5_000_000)]) });
    expect((await store.state.scan({ from: 'k', to: 'l' }, 4)).map(({ key }) => key)).toEqual(['k1']);
  });

  test('a value may be longer than 16 MB, and leaves nothing behind when it is replaced', async () => {
    const { store, fence } = await owned(open);
    const long = `a${'😀€'.repeat(2_500_000)}`;
    await store.lanes.commit(fence, {
      changes: [
        ['a', long],
        ['b', 'short'],
      ],
    });
    expect((await store.state.get(['b', 'a'])).map((value) => value === long)).toEqual([false, true]);
    expect((await store.state.scan({ from: 'a', to: 'z' }, 9)).map(({ value }) => value === long)).toEqual([true]);
    const shorter = 'y'.repeat(4_500_000);
    await store.lanes.commit(fence, { changes: [['a', shorter]] });
    expect((await store.state.get(['a']))[0] === shorter).toBe(true);
    await store.lanes.commit(fence, { changes: [['a', 'short']] });
    expect(await store.state.get(['a'])).toEqual(['short']);
    await store.lanes.commit(fence, { changes: [['a', undefined]] });
    expect(await store.state.scan({ from: '', to: '\x7f' }, 9)).toEqual([{ key: 'b', value: 'short' }]);
  });

  test('a commit may have tens of thousands of changes, and a read as many keys', async () => {
    const { store, fence } = await owned(open);
    const keys = range(20_001).map((n) => `key/${n}`);
    await store.lanes.commit(fence, { changes: keys.map((key) => [key, `${key}!`]) });
    expect(await store.state.get([...keys, 'none', 'key/1'])).toEqual([
      ...keys.map((key) => `${key}!`),
      undefined,
      'key/1!',
    ]);
    await store.lanes.commit(fence, { changes: keys.slice(1).map((key) => [key, undefined]) });
    expect(await store.state.scan({ from: 'k', to: 'l' }, 9)).toEqual([{ key: 'key/1', value: 'key/1!' }]);
  });
}

const nested = (depth) => range(depth).reduce<unknown>((inner) => ({ inner }), 'core');

const AWKWARD_VALUES = [
  { text: 'plain', number: 1.5, large: 2 ** 40, list: [1, null, { yes: true }], at: new Date(0) },
  ['text', '$text', '', 7, -0, NaN, -Infinity, 2 ** 60, true, null, undefined, [1, [2]], [], {}],
  [5n, 2n ** 62n, 10n ** 40n + 1n, new Date(NaN), new PreciseDate(1000, 7), Buffer.from('ab'), new Uint8Array([1])],
  { map: new Map([[1, 2]]), set: new Set(['a']), absent: undefined, holes: [undefined] },
  { 'a.b': 1, $set: { $inc: 2, 'c.d': '$e' }, '': 3 },
  { link: { $id: 1, $ref: 'a.b' } },
  { 2: 'two', b: 1, _id: 'mine' },
  { _id: 1, _ownId: 2 },
  { _ownId: 2 },
  { _value: 1 },
  { _exact: '2' },
  { _bsontype: 'Long', toBSON: 1 },
  JSON.parse('{ "__proto__": { "a": 1 } }'),
  { 'nul\0': 1, half: '\ud83d', text: 'a\0b' },
  nested(99),
  nested(199),
].flat();

export function resultsConformance(open: Open) {
  const write = (store, values, sink, name = 'test') =>
    run(() => read(listSource(values), { chunk: 50, skip: { limit: 1 } }).write(sink), {
      store,
      newInstance: true,
      definition: { name },
    });

  test('results come back as they went in', async () => {
    const store = await open();
    expect(await write(store, AWKWARD_VALUES, results('kept'))).toMatchObject({ status: 'completed', deadLetters: 0 });
    expect(await storedResults(store, 'kept')).toEqual(AWKWARD_VALUES);
  });

  test('results are capped by count and by bytes, each collection for itself', async () => {
    const store = await open();
    const wide = ['a', 'b', 'c', 'd'].map((letter) => letter + 'ü'.repeat(1500));
    await write(store, ['a', 'b'], results('count', { max: 3 }));
    await write(store, wide, results('bytes', { maxBytes: 8192 }));
    await write(store, ['c', 'd', 'e'], results('count', { max: 3 }));
    expect(await store.results.read('count', 3, 9)).toEqual([
      { sequence: 4, value: 'd' },
      { sequence: 5, value: 'e' },
    ]);
    expect(await storedResults(store, 'count')).toEqual(['c', 'd', 'e']);
    expect(await storedResults(store, 'bytes')).toEqual(wide.slice(2));
  });

  test('a changed cap holds from the next result on', async () => {
    const store = await open();
    await write(store, range(5), results('kept', { max: 3 }));
    await write(
      store,
      range(3, 6),
      results('kept', { max: Number.MAX_SAFE_INTEGER, maxBytes: Number.MAX_SAFE_INTEGER }),
    );
    expect(await storedResults(store, 'kept')).toEqual(range(6, 3));
    await write(store, [9], results('kept', { max: 2 }));
    expect(await storedResults(store, 'kept')).toEqual([8, 9]);
  });

  test('a result larger than the whole cap is a bad record, and pushes nothing out', async () => {
    const store = await open();
    await write(store, ['a', 'x'.repeat(5000), 'b'], results('kept', { maxBytes: 4096 }));
    expect(await storedResults(store, 'kept')).toEqual(['a', 'b']);
    expect(await deadLetters(store)).toMatchObject([
      { stage: 'write', place: 'list record 2', error: { message: expect.stringContaining('(maxBytes: 4096)') } },
    ]);
  });

  test('several jobs write one collection at once, each in its order', async () => {
    const store = await open();
    const rowsOf = (job) => range(400).map((n) => ({ job, n }));
    await Promise.all(['a', 'b', 'c'].map((job) => write(store, rowsOf(job), results('shared'), job)));
    const all = await toArray(readResults<{ job: string }>(store, 'shared'));
    expect(all.map(({ sequence }) => sequence)).toEqual(range(1200));
    for (const job of ['a', 'b', 'c'])
      expect(all.map(({ value }) => value).filter((value) => value.job === job)).toEqual(rowsOf(job));
  });

  test('a follower gets new results, and is told how many the cap took from it', async () => {
    const store = await open();
    const stop = new AbortController();
    const follower = readResults(store, 'kept', { follow: true, signal: stop.signal });
    const first = follower.next();
    await write(store, ['a'], results('kept', { max: 2 }));
    expect((await first).value).toEqual({ sequence: 1, value: 'a', missed: 0 });
    await write(store, ['b', 'c', 'd', 'e'], results('kept', { max: 2 }));
    expect((await follower.next()).value).toEqual({ sequence: 4, value: 'd', missed: 2 });
    await follower.next();
    stop.abort();
    expect((await follower.next()).done).toBe(true);
  });

  test('a collection that got no results is known by its name', async () => {
    const store = await open();
    await write(store, [], results('none'));
    expect(await toArray(listResults(store))).toEqual(['none']);
  });
}
