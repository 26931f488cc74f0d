import { FatalError, from, OutageError, read, results, type Sink } from 'millrace';
import { jsonl } from 'millrace/channels';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, run, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { namedSink } from '../support/named-sink.ts';

const itself = (n) => n;

function twoFiles(a: string, b: string) {
  const { path, write } = folder();
  write('a.jsonl', a);
  write('b.jsonl', b);
  const merged = (first = {}, second = {}) =>
    read(jsonl(path('a.jsonl')), first).merge(read(jsonl(path('b.jsonl')), second), itself);
  return { merged, write };
}

test('each source counts towards what a rerun means', async () => {
  const store = await testStore();
  const { merged, write } = twoFiles('1\n3\n', '2\n');
  const rerun = (definition = {}) => run(() => merged().write(results('out')), { store, definition });
  expect(await rerun()).toMatchObject({ read: 3, written: 3, stages: { read: { in: 2 }, 'read-2': { in: 1 } } });
  expect(await rerun()).toMatchObject({ completedBefore: true });
  write('b.jsonl', '4\n');
  expect((await rerun()).error?.message).toMatch(/b\.jsonl has changed since/);
  expect(await rerun({ identity: 'content' })).toMatchObject({ completedBefore: false, written: 3 });
});

test('a bad record counts against the limit of its own source, and names its own place', async () => {
  const store = await testStore();
  const { merged } = twoFiles('1\n', '2\n{\n3\n');
  const one = { skip: { limit: 1 } };
  const noThree = (n) => (n === 3 ? Promise.reject(new Error('three')) : n);
  const errorOf = async (...options) =>
    (
      await run(
        () =>
          merged(...options)
            .transform(noThree)
            .write(results('out')),
        { store },
      )
    ).error?.message;
  expect(await errorOf(one, {})).toMatch(/b\.jsonl line 2: /);
  expect(await errorOf(one, one)).toMatch(/b\.jsonl line 3, at transform-1: three. .* skip limit of 1/);
  expect(await errorOf({}, { skip: { limit: 2 } })).toBeUndefined();
  expect([await storedResults(store, 'out'), (await deadLetters(store)).length]).toEqual([[1, 2], 2]);
});

test('messages with the same key in two sources have different ids', async () => {
  const ids = new Set<string>();
  await run(() =>
    read(from([1, 3]))
      .merge(read(from([2, 4])), itself)
      .filter((_, { headers }) => ids.add(headers.id))
      .write(results('out')),
  );
  expect(ids.size).toBe(4);
});

test('a source whose end a sort has seen is not read further on the rerun', async () => {
  const store = await testStore();
  const items = [2, 1];
  const sink = listSink();
  const sorted = () => read(listSource(items)).sort(itself);
  await run(
    () =>
      sorted()
        .transform(() => Promise.reject(new FatalError('broken')))
        .write(sink),
    { store },
  );
  items.push(0);
  expect(await run(() => sorted().write(sink), { store })).toMatchObject({ status: 'completed', read: 0 });
  expect(sink.rows).toEqual([1, 2]);
});

test('a lane that is tried again to close its sink reads nothing that its branches would miss', async () => {
  const items = [1, 2];
  const [main, copy] = [namedSink('main'), namedSink('copy')];
  const flaky: Sink<unknown, void> = {
    identity: 'flaky',
    openWriter: async (context) => ({
      ...(await main.openWriter(context)),
      close(complete) {
        if (complete && items.push(3) === 3) throw new OutageError('the connection was lost');
      },
    }),
  };
  expect(await run(() => read(listSource(items)).tap(copy).write(flaky))).toMatchObject({ status: 'completed' });
  expect([main.rows, copy.rows]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});
