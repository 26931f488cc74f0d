import { expect, test, vi } from 'vitest';
import { Board } from '../../src/service/board.ts';
import { testStore } from '../support/flows.ts';

test('a board is fetched only when another has changed it', async () => {
  const { records } = await testStore();
  const [mine, theirs] = [new Board<string>(records, 'board'), new Board<string>(records, 'board')];
  const get = vi.spyOn(records, 'get');
  async function look() {
    const seen = await mine.change((items) => [...items.keys()]);
    return { seen, isFetched: (await get.mock.results.at(-1)!.value).length > 1000 };
  }
  await mine.change((items) => items.set('a', 'x'.repeat(1000)));
  expect(await look()).toEqual({ seen: ['a'], isFetched: false });
  await theirs.change((items) => items.set('b', ''));
  expect(await look()).toEqual({ seen: ['a', 'b'], isFetched: true });
  expect(await look()).toEqual({ seen: ['a', 'b'], isFetched: false });
  await mine.change((items) => items.delete('b'));
  expect([...(await theirs.read()).keys()]).toEqual(['a']);
});
