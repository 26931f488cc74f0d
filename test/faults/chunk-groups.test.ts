import fc from 'fast-check';
import { poll, read } from 'millrace';
import { csv } from 'millrace/channels';
import { expect, test } from 'vitest';
import { runThroughCrashes } from '../support/crashes.ts';
import { listSink, listSource, range, run, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { atSteps, jobBench } from './support.ts';

const entries = (sizes: number[]) =>
  sizes.flatMap((size, group) => range(size).map((n) => ({ group, isLast: n === size })));
type Entry = ReturnType<typeof entries>[number];
const RULES = { by: { by: ({ group }: Entry) => [group] }, endsWith: { endsWith: ({ isLast }: Entry) => isLast } };

test.each(['by', 'endsWith'] as const)(
  'with %s, a chunk closes at the first end of a group that makes it full',
  async (rule) => {
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.integer({ min: 1, max: 7 }), { maxLength: 12 }),
        fc.integer({ min: 1, max: 9 }),
        async (sizes, size) => {
          const sink = listSink();
          await run(() => read(listSource(entries(sizes)), { chunk: { size, ...RULES[rule] } }).write(sink));
          const expected: number[] = [];
          for (const each of sizes) expected.push(each + ((expected.at(-1) ?? size) < size ? expected.pop()! : 0));
          expect([sink.commits, sink.rows]).toEqual([expected, entries(sizes)]);
        },
      ),
      { seed: 7, numRuns: 40 },
    );
  },
);

test("chunks of the engine's own size part no group either", async () => {
  const sink = listSink();
  await run(() => read(listSource(entries(range(3000).map(() => 7))), { chunk: RULES.by }).write(sink));
  expect(sink.commits.length).toBeGreaterThan(2);
  expect([sink.commits.filter((size) => size % 7 !== 0), sink.rows.length]).toEqual([[], 21_000]);
});

describeStores((newStore, kind) => {
  test('a group is in the sink wholly or not at all, at whatever step the process dies', async () => {
    const store = await testStore(await newStore());
    const path = folder().write('in.csv', 'k\na\na\na\nb\nc\nc\n');
    await atSteps(kind, async (step) => {
      const sink = listSink<Record<string, string>>();
      const build = () => read(csv(path), { chunk: { size: 2, by: ({ k }) => k } }).write(sink);
      const { crashes } = await runThroughCrashes({ name: `groups-${step}`, build, identity: 'params' }, store, [step]);
      expect([sink.commits, sink.rows.map(({ k }) => k).join('')]).toEqual([[3, 3], 'aaabcc']);
      return crashes;
    });
  }, 120_000);
});

test('a bad record takes its whole group back, so that its line can be mended', async () => {
  const { write } = folder();
  const [sink, path] = [listSink(), write('in.csv', 'k,n\na,1\na,2\nb,3\nb,x\nb,5\n')];
  const source = csv(path, { columns: { k: 'text', n: 'integer' } });
  const job = await jobBench('memory:', () => read(source, { chunk: { size: 1, by: ({ k }) => k } }).write(sink));
  expect(await job.run()).toMatchObject({ status: 'failed', written: 2 });
  write('in.csv', 'k,n\na,1\na,2\nb,30\nb,4\nb,5\n');
  expect(await job.run()).toMatchObject({ status: 'completed', written: 3 });
  expect(sink.commits).toEqual([2, 3]);
});

test('a polled group that lacks its last record waits for it, also between runs', async () => {
  const [input, sink] = [entries([2, 3]), listSink()];
  const last = input.pop()!;
  const job = await jobBench('memory:', () =>
    poll(listSource(input), { pageSize: 1, chunk: RULES.endsWith }).write(sink),
  );
  expect(await job.run({ drain: true })).toMatchObject({ status: 'drained', written: 2 });
  input.push(last);
  await job.run({ drain: true });
  expect(sink.commits).toEqual([2, 3]);
});

test('a group past its limit fails the job, and names where it starts', async () => {
  const source = listSource(entries([2, 1000]));
  const { status, written, error } = await run(() =>
    read(source, { chunk: { size: 2, maxGroup: 10, ...RULES.by } }).write(listSink()),
  );
  expect([status, written, source.position]).toEqual(['failed', 2, 13]);
  expect(error?.message).toBe(
    'list record 3: the group that starts here must commit as one, but is larger than the limit of 10 records (chunk.maxGroup)',
  );
});

test('a flow that would part the groups again is refused', () => {
  const flow = read(listSource(entries([1])), { chunk: RULES.by }).queue('later');
  expect(() => flow.write(listSink())).toThrow("but 'later' holds messages and gives them out in chunks of its own");
  expect(() => read(listSource([1]), { chunk: { size: 5 } })).toThrow('chunk needs either by or endsWith');
});
