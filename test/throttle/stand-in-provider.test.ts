import { expect, onTestFinished, test } from 'vitest';
import { LIMITS } from '../../src/testing/api/limits.ts';
import { itemOf } from '../../scripts/stand-in-provider/routes.ts';
import { spawnProvider } from '../../scripts/stand-in-provider/spawn.ts';

test.each([
  ['fixed window', [800, 900, 1000, 1310, 2000, 2001, 2202]],
  ['sliding window', [800, 900, 1810, 2000, 2001]],
  ['token bucket', [800, 900, 1310, 1810, 2202]],
] as const)('a %s of 2 that grows to 3 admits what its kind should', (kind, admitted) => {
  const limit = LIMITS[kind](2, 1000);
  const before = [800, 900, 950, 1000, 1310, 1810].filter((now) => limit.admit(now));
  limit.count = 3;
  expect([...before, ...[2000, 2001, 2202].filter((now) => limit.admit(now))]).toEqual(admitted);
});

test('a provider in its own process pages, refuses and counts', async () => {
  const limit = { kind: 'sliding window', count: 2, window: 60_000 } as const;
  const provider = await spawnProvider({ limit, items: 3, retryAfter: 1, headers: 'x-ratelimit' });
  onTestFinished(() => provider.close());
  const get = (path) => fetch(provider.url + path);
  const first = await (await get('/items?limit=2')).json();
  expect(first).toEqual({ data: [itemOf(1), itemOf(2)], next: 'after-2', total: 3 });
  expect(await (await get('/items?cursor=after-2')).json()).toEqual({ data: [itemOf(3)], next: null, total: 3 });
  const { status, headers } = await get('/items/1');
  expect([status, headers.get('retry-after'), headers.get('x-ratelimit-remaining')]).toEqual([429, '1', '0']);
  expect(await provider.counts()).toMatchObject({ accepted: { length: 2 }, refused: { length: 1 } });
});
