import assert from 'node:assert/strict';
import { read } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { capturedLog, deadLetters, heldKeys, listSink, listSource, range, run, testStore } from '../support/flows.ts';

const failOn = (bad) => (value) => {
  if (value === bad) throw new Error(`${bad} is bad`);
  return value;
};

test('nested splits come back with the same nesting', async () => {
  const sink = listSink();
  const input = [['a', 'b'], [], ['c']];
  await run(() =>
    read(listSource([input]))
      .split((rows) => rows)
      .split((row) => row)
      .transform((cell) => cell.toUpperCase())
      .aggregate()
      .transform(({ parts }) => parts)
      .aggregate()
      .write(sink),
  );
  expect(sink.rows).toEqual([{ original: input, parts: [['A', 'B'], [], ['C']] }]);
});

test('groups that were empty or lost parts to a filter complete in order, across a queue', async () => {
  const sink = listSink();
  const summary = await run(() =>
    read(listSource([[1, 2], [], [3], [4, 5, 6]]))
      .split((parts) => parts)
      .queue('parts')
      .filter((n) => n % 2 === 0)
      .aggregate()
      .transform(({ parts }) => parts)
      .write(sink),
  );
  expect(sink.rows).toEqual([[2], [], [], [4, 6]]);
  expect(summary.stages['aggregate-1']).toEqual({
    in: 3,
    created: 4,
    out: 4,
    filtered: 0,
    merged: 3,
    dead: 0,
    held: 0,
  });
});

test('parts that come out of order are put back in the order they were split', async () => {
  const clock = new VirtualClock();
  const sink = listSink();
  const waits = range(700).map((n) => (n * 37) % 701);
  await clock.runUntil(
    run(
      () =>
        read(listSource([waits]))
          .split((parts) => parts)
          .delay((wait) => Math.floor(wait / 100) * 1000)
          .aggregate()
          .write(sink),
      { clock },
    ),
  );
  expect(sink.rows).toEqual([{ original: waits, parts: waits }]);
});

test('a group with a failed part becomes one dead letter, also from an inner split', async () => {
  const store = await testStore();
  const sink = listSink();
  const build = () =>
    read(listSource([[[1, 2], [3]], [[4]]]), { skip: { limit: 1 } })
      .split((rows) => rows)
      .split((row) => row)
      .transform(failOn(2))
      .queue('q')
      .aggregate()
      .aggregate()
      .write(sink);
  expect(await run(build, { store })).toMatchObject({ status: 'completed', written: 1, deadLetters: 1 });
  expect(sink.rows).toEqual([{ original: [[4]], parts: [{ original: [4], parts: [4] }] }]);
  expect(await deadLetters(store)).toMatchObject([
    {
      stage: 'aggregate-2',
      place: 'list record 1',
      message: { original: [[1, 2], [3]], parts: [{ original: [3], parts: [3] }] },
      causes: [
        {
          stage: 'aggregate-1',
          causes: [
            { stage: 'transform-1', place: 'list record 1, part 1.2', message: 2, error: { message: '2 is bad' } },
          ],
        },
      ],
    },
  ]);
});

test('without an aggregate, only the failed part is a dead letter', async () => {
  const store = await testStore();
  const sink = listSink();
  await run(
    () =>
      read(listSource([[1, 2, 3]]), { skip: { limit: 1 } })
        .split((parts) => parts)
        .transform(failOn(2))
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([1, 3]);
  expect(await deadLetters(store)).toMatchObject([
    { place: 'list record 1, part 2', message: 2, origin: { of: 1, index: 1 } },
  ]);
});

test('an iterator of unknown length is cut into chunks, and its group is released with no state left', async () => {
  const store = await testStore();
  const parts = listSink();
  const groups = listSink();
  async function* count(length) {
    for (let n = 1; n <= length; n++) yield n;
  }
  await run(() =>
    read(listSource([60_000, 2]))
      .split(count)
      .write(parts),
  );
  expect(parts.rows).toEqual([...range(60_000), 1, 2]);
  expect(Math.max(...parts.commits)).toBeLessThanOrEqual(20_000);

  await run(
    () =>
      read(listSource([5000, 0, 2]))
        .split(count)
        .aggregate()
        .write(groups),
    { store },
  );
  expect(groups.rows).toEqual([5000, 0, 2].map((original) => ({ original, parts: range(original) })));
  expect(await heldKeys(store)).toEqual([]);
});

test.each([0, 1])(
  'an iterator whose parts have shifted by %i when its job resumes gives that many warnings',
  async (shift) => {
    const [store, sink, { lines, log }] = [await testStore(), listSink(), capturedLog()];
    const load = (first, failAt) =>
      run(
        () =>
          read(listSource([100]), { chunk: 1 })
            .split((length) => range(length, first).values())
            .filter((n) => n !== failAt || assert.fail('not yet'))
            .write(sink),
        { store, log },
      );
    expect((await load(1, 90)).status).toBe('failed');
    expect((await load(1 + shift, -1)).status).toBe('completed');
    expect(lines.filter(({ msg }) => String(msg).includes('now gives another in that place'))).toHaveLength(shift);
    expect(sink.rows).toHaveLength(100);
  },
);

test('an iterator that fails part-way fails its group', async () => {
  const store = await testStore();
  const sink = listSink();
  function* count(length) {
    for (const n of range(length)) yield failOn(400)(n);
  }
  await run(
    () =>
      read(listSource([500, 1]), { skip: { limit: 1 } })
        .split(count)
        .aggregate()
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([{ original: 1, parts: [1] }]);
  expect(await deadLetters(store)).toMatchObject([
    { message: { original: 500, parts: range(399) }, causes: [{ stage: 'split-1' }] },
  ]);
});

test('text is not split into its characters', async () => {
  const { error } = await run(() =>
    read(listSource(['ab']))
      .split((text) => text as never)
      .write(listSink()),
  );
  expect(error?.message).toMatch(/^list record 1, at split-1: split\(\) was given 'ab'\. Return an array/);
});

test("an original that can't be stored fails its group, and its neighbours go on", async () => {
  const store = await testStore();
  const sink = listSink();
  await run(
    () =>
      read(listSource([new URL('http://localhost/'), 'fine']), { skip: { limit: 1 } })
        .split(() => [1])
        .queue('q')
        .aggregate()
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([{ original: 'fine', parts: [1] }]);
  expect((await deadLetters(store)).map(({ error }) => error.message)).toEqual([
    expect.stringContaining('an instance of URL'),
  ]);
});

test('a timeout also holds for each step of an iterator', async () => {
  const clock = new VirtualClock();
  async function* stall() {
    yield await new Promise(() => {});
  }
  const { error } = await clock.runUntil(
    run(
      () =>
        read(listSource([1]))
          .split(stall, { timeout: '1s' })
          .write(listSink()),
      { clock },
    ),
  );
  expect(error?.message).toContain('at split-1: it took longer than its timeout of 1s');
});

test('each part names its message and its index, and an empty list sends nothing', async () => {
  const sink = listSink<{ id: string; path: number[] }>();
  await run(() =>
    read(listSource([['a', 'b', 'c'], []]))
      .split((list) => list)
      .transform((_part, { headers }) => ({ id: headers.id.replace(/^[^/]+/, ''), path: [...headers.path] }))
      .write(sink),
  );
  expect(sink.rows).toEqual([0, 1, 2].map((index) => ({ id: `/1/${index}`, path: [index] })));
});

test("an iterator's large parts travel in small chunks from the first on", async () => {
  const page = 'x'.repeat(1024 * 1024);
  function* pages() {
    for (let count = 0; count < 200; count++) yield page;
  }
  const sink = listSink();
  await run(() =>
    read(listSource([1]))
      .split(pages)
      .write(sink),
  );
  expect(sink.rows).toHaveLength(200);
  expect(Math.max(...sink.commits)).toBe(4);
});

test('each aggregate gives back the headers of the message that was split', async () => {
  const paths: string[] = [];
  const note = (message, { headers }) => (
    paths.push(`${headers.id.replace(/^[^/]+/, '')} [${headers.path.join()}]`),
    message
  );
  await run(() =>
    read(listSource([[['foo', 'bar'], ['spam']]]))
      .split((rows) => rows)
      .split((row) => row)
      .transform(note)
      .aggregate()
      .transform(note)
      .aggregate()
      .transform(note)
      .write(listSink()),
  );
  expect(paths.toSorted()).toEqual(['/1 []', '/1/0 [0]', '/1/0/0 [0,0]', '/1/0/1 [0,1]', '/1/1 [1]', '/1/1/0 [1,0]']);
});
