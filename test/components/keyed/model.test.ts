import fc from 'fast-check';
import { type Flow, read } from 'millrace';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { listSink, listSource, range, run, testStore } from '../../support/flows.ts';
import { describeWith } from '../../support/servers.ts';
import { keysOf } from '../../support/timeline.ts';

interface Message {
  key: number;
  n: number;
  text: string;
}

/** A pattern, and the same thing done in memory. Rows are compared in order, unless they leave at a chunk's end. */
interface Subject {
  kind: string;
  build(flow: Flow<Message>): Flow<unknown>;
  model(messages: Message[]): unknown[];
  isUnordered?: boolean;
}

const byKey = <V>(map: Map<number, V>) => [...map].toSorted(([a], [b]) => a - b);

function groupsOf(messages: Message[], isWhole: (parts: Message[]) => boolean, admits = (_parts, _message) => true) {
  const open = new Map<number, Message[]>();
  const whole: Message[][] = [];
  for (const message of messages) {
    const parts = open.get(message.key) ?? [];
    if (!admits(parts, message)) continue;
    open.set(message.key, [...parts, message]);
    if (!isWhole([...parts, message])) continue;
    whole.push([...parts, message]);
    open.delete(message.key);
  }
  return [...whole, ...byKey(open).map(([, parts]) => parts)];
}

const SUBJECTS: Record<string, Subject> = {
  'collected groups': {
    kind: 'aggregateBy',
    build: (flow) =>
      flow.aggregateBy('key', { size: 4, idle: '1d', sequence: ({ n }) => n }).transform(({ parts }) => parts),
    model: (messages) =>
      groupsOf(
        messages,
        (parts) => parts.length === 4,
        (parts, { n }) => parts.every((part) => part.n !== n),
      ).map((parts) => parts.toSorted((a, b) => a.n - b.n)),
  },
  'reduced groups': {
    kind: 'aggregateBy',
    build: (flow) =>
      flow
        .aggregateBy('key', {
          reduce: (all, { n }) => (all.push(n), all),
          initial: [] as number[],
          until: ({ n }) => n === 3,
        })
        .transform(({ value }) => value),
    model: (messages) => groupsOf(messages, (parts) => parts.at(-1)!.n === 3).map((parts) => parts.map(({ n }) => n)),
  },
  windows: {
    kind: 'aggregateBy',
    isUnordered: true,
    build: (flow) =>
      flow
        .aggregateBy('key', { window: { length: 3, time: ({ n }) => n, grace: 2 } })
        .transform(({ parts, reason }) => [reason === 'late', parts]),
    model(messages) {
      const groups = new Map<unknown, [boolean, Message[]]>();
      let latest = -Infinity;
      for (const message of messages) {
        const window = Math.floor(message.n / 3);
        const isLate = 3 * window + 3 + 2 <= latest;
        const id = isLate ? Symbol() : `${window} ${message.key}`;
        groups.set(id, [isLate, [...(groups.get(id)?.[1] ?? []), message]]);
        latest = Math.max(latest, message.n);
      }
      return [...groups.values()];
    },
  },
  batches: {
    kind: 'batch',
    build: (flow) => flow.batch({ size: 3, key: 'key', wait: '1d' }),
    model: (messages) => groupsOf(messages, (parts) => parts.length === 3),
  },
  sequences: {
    kind: 'resequence',
    build: (flow) => flow.resequence('key', { sequence: ({ n }) => n, late: 'filter', timeout: '1d' }),
    model(messages) {
      const seen = new Map<number, Map<number, Message>>();
      const out = new Set<Message>();
      for (const message of messages) {
        const own = seen.get(message.key) ?? new Map();
        seen.set(message.key, own.has(message.n) ? own : own.set(message.n, message));
        for (let n = 1; own.has(n); n++) out.add(own.get(n));
      }
      for (const [, own] of byKey(seen)) for (const [, message] of byKey(own)) out.add(message);
      return [...out];
    },
  },
  repeats: {
    kind: 'dedupe',
    build: (flow) => flow.dedupe(['key', 'n'], { within: '1d' }),
    model: (messages) => messages.filter((a) => a === messages.find((b) => a.key === b.key && a.n === b.n)),
  },
  delays: {
    kind: 'delay',
    build: (flow) => flow.delay(({ n }) => new Date(Date.UTC(2040, 0, n))),
    model: (messages) => messages.toSorted((a, b) => a.n - b.n),
  },
  'reduced parts': {
    kind: 'aggregate',
    build: (flow) =>
      flow
        .split(({ n }) => range(5 * n).values())
        .aggregate({ reduce: (total, part) => total + part, initial: 0 })
        .transform(({ value }) => value),
    model: (messages) => messages.map(({ n }) => (5 * n * (5 * n + 1)) / 2),
  },
};

/** Returns how many runs crashed. */
async function check(subject: Subject, messages: Message[], chunk: number, steps: number[]) {
  const store = await testStore();
  const sink = listSink();
  const sent = new Map<string, unknown>();
  const changed: unknown[] = [];
  const build = () =>
    subject
      .build(read(listSource(messages), { chunk }))
      .transform((row, { idempotencyKey }) => {
        if (JSON.stringify(sent.get(idempotencyKey) ?? row) !== JSON.stringify(row)) changed.push(row);
        sent.set(idempotencyKey, row);
        return row;
      })
      .write(sink);
  const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps);
  const arrange = (rows) => (subject.isUnordered ? rows.map((row) => JSON.stringify(row)).toSorted() : rows);
  expect(summary.status).toBe('completed');
  expect(arrange(sink.rows)).toEqual(arrange(subject.model(messages)));
  expect([sent.size, changed]).toEqual([sink.rows.length, []]);
  expect(await keysOf(store, subject.kind)).toEqual([]);
  return crashes;
}

const messagesOf = (pairs: [number, number][]) =>
  pairs.map(([key, n], index) => ({ key, n, text: `${index} `.repeat(index % 4 === 0 ? 300 : 1) }));

test.each(Object.entries(SUBJECTS))('%s come out once after a crash at any step', async (_, subject) => {
  const messages = messagesOf([2, 4, 1, 1, 3, 9, 2, 5, 3, 1].map((n, index) => [index % 3 === 2 ? 1 : 0, n]));
  expect(await atEveryStep((step) => check(subject, messages, 3, [step]))).toBeGreaterThan(10);
});

test.each(Object.entries(SUBJECTS))('%s agree with a plain model, however chunks and crashes fall', (_, subject) =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.nat(3), fc.integer({ min: 1, max: 12 })), { maxLength: 60, size: 'max' }),
      fc.integer({ min: 1, max: 20 }),
      fc.array(fc.nat(30), { maxLength: 3 }),
      async (pairs, chunk, steps) => {
        expect(await check(subject, messagesOf(pairs), chunk, steps)).toBeLessThanOrEqual(steps.length);
      },
    ),
    { seed: 6, numRuns: 30 },
  ),
);

test('delayed messages leave in order from more overlapping pages than are read at once', async () => {
  const messages = range(60_000).map((index) => ({ key: index, n: 1 + ((index * 7919) % 997), text: '' }));
  const sink = listSink();
  const build = () => SUBJECTS.delays!.build(read(listSource(messages), { chunk: 300 })).write(sink);
  await runThroughCrashes({ build }, await testStore(), [1000]);
  expect(sink.rows.map((row) => (row as Message).key)).toEqual(
    SUBJECTS.delays!.model(messages).map((row) => (row as Message).key),
  );
});

test('many keys in each chunk come out once, after a crash at any step', async () => {
  const messages = range(1500).map((index) => ({ key: (index * 7919) % 450, n: 1 + (index % 7), text: '' }));
  expect(await atEveryStep((step) => check(SUBJECTS['reduced groups']!, messages, 400, [step]))).toBeGreaterThan(10);
});

test('keys are found again while more of them change than the journal takes, and through crashes', async () => {
  const sink = listSink();
  const keys = range(150_000, 0).map((index) => (index * 7919) % 70_000);
  const build = () =>
    read(listSource(keys))
      .dedupe((key) => key)
      .write(sink);
  const store = await testStore();
  const { crashes } = await runThroughCrashes({ build }, store, [21, 10, 15, 31]);
  expect([crashes, sink.rows, await keysOf(store, 'dedupe')]).toEqual([4, keys.slice(0, 70_000), []]);
});

test('behind a queue and a split, keyed stages keep up with their input', async () => {
  const sink = listSink<number>();
  let [made, ahead, passed] = [0, 0, 0];
  const build = () =>
    read(listSource(range(300, 0)))
      .queue('q')
      .split((n) => ((made += 500), range(500, 500 * n + 1)))
      .dedupe((n) => n)
      .resequence(() => null, { sequence: (n) => n })
      .transform((n) => ((ahead = Math.max(ahead, made - ++passed)), n))
      .batch({ size: 1000 })
      .transform((batch) => batch.at(-1)!)
      .write(sink);
  await runThroughCrashes({ build }, await testStore(), []);
  expect(sink.rows).toEqual(range(150).map((n) => 1000 * n));
  expect(ahead).toBeLessThan(75_000);
});

describeWith('keyed state in MongoDB', ['mongodb'], (server) => {
  test('a chain of the patterns resumes with nothing lost or repeated', async () => {
    const store = await testStore(await server.database());
    const sink = listSink<number>();
    const numbers = range(1200).map((index) => 1 + ((index * 7919) % 600));
    let calls = 0;
    const flow = () =>
      read(listSource(numbers), { chunk: 300 })
        .dedupe((n) => `ü $${n}`)
        .aggregateBy((n) => Math.ceil(n / 2), { size: 2, idle: '1h' })
        .resequence(() => null, { sequence: ({ key }) => key })
        .batch({ size: 100 })
        .transform((groups) => {
          if (++calls === 2) throw new Error('once');
          return groups.flatMap(({ parts }) => parts).reduce((sum, n) => sum + n);
        })
        .write(sink);
    expect(await run(flow, { store })).toMatchObject({ status: 'failed' });
    expect(await run(flow, { store })).toMatchObject({ status: 'completed' });
    expect(sink.rows).toEqual([20_100, 60_100, 100_100]);
    expect(await keysOf(store, '')).toEqual([]);
  });
});
