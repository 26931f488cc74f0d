import { setTimeout } from 'node:timers/promises';
import type { Store } from 'millrace';
import { expect, test } from 'vitest';
import { range } from '../support/flows.ts';

/** What every store must do. */
export function storeConformance(open: () => Promise<Store>) {
  async function owned() {
    const store = await open();
    return { store, fence: { name: 'lane', token: (await store.lanes.acquire('lane', 'me', 60_000))! } };
  }

  test('a held lease is given only to one who names its token, and tokens rise', async () => {
    const { store, fence } = await owned();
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
    const { store, fence } = await owned();
    await store.lanes.renew(fence, 0);
    await setTimeout(5);
    await store.lanes.commit(fence, { changes: [['a', '1']] });
    expect(await store.lanes.renew(fence, 0)).toBe(true);
    await setTimeout(5);
    expect(await store.lanes.acquire('lane', 'other', 1000)).toBeGreaterThan(fence.token);
    expect(await store.lanes.renew(fence, 1000)).toBe(false);
    const results = [{ name: 'r', cap: { max: 9, maxBytes: 99 }, values: ['1'] }];
    await expect(store.lanes.commit(fence, { changes: [['a', '2']], results })).rejects.toMatchObject({
      kind: 'elsewhere',
    });
    expect(await store.state.get(['a'])).toEqual(['1']);
    expect(await store.results.read('r', 0, 9)).toEqual([]);
  });

  test('keys are read by name and in order, and the last change of a key wins', async () => {
    const { store, fence } = await owned();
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
  });

  test('a scan is bounded in bytes, but never empty', async () => {
    const { store, fence } = await owned();
    await store.lanes.commit(fence, { changes: range(4).map((key) => [`k${key}`, 'x'.repeat(5_000_000)]) });
    expect((await store.state.scan({ from: 'k', to: 'l' }, 4)).map(({ key }) => key)).toEqual(['k1']);
  });

  test('results are capped by count and by bytes, each collection for itself', async () => {
    const { store, fence } = await owned();
    const append = (name, cap, values) => store.lanes.commit(fence, { changes: [], results: [{ name, cap, values }] });
    await append('count', { max: 3, maxBytes: 999 }, ['a', 'b']);
    await append('bytes', { max: 99, maxBytes: 5 }, ['ü', 'é', 'x', 'ö']);
    await append('count', { max: 3, maxBytes: 999 }, ['c', 'd', 'e']);
    expect(await store.results.read('count', 3, 9)).toEqual([
      { sequence: 4, value: 'd' },
      { sequence: 5, value: 'e' },
    ]);
    expect((await store.results.read('count', 0, 9)).map(({ value }) => value)).toEqual(['c', 'd', 'e']);
    expect((await store.results.read('bytes', 0, 9)).map(({ value }) => value)).toEqual(['é', 'x', 'ö']);
  });
}
