import fc from 'fast-check';
import {
  findExecutions,
  getExecution,
  interruptedExecutions,
  latestExecutions,
  listExecutions,
  read,
  results,
  sequence,
  step,
} from 'millrace';
import { expect, test } from 'vitest';
import { executionChanges, type ExecutionRecord, newExecutionId } from '../../../src/jobs/execution-record.ts';
import { describeStores } from '../../support/stores.ts';
import { gate, listSink, listSource, range, run, start, testStore, toArray } from '../../support/flows.ts';

const START = Date.UTC(2026, 0, 1);

/** Stores them two to a millisecond, and returns them newest first. */
async function seed(store, all: Pick<ExecutionRecord, 'job' | 'status' | 'params'>[]) {
  const records = all.map((each, n) => {
    const time = START + (n >> 1);
    return { ...each, id: newExecutionId(time), subject: `s${n}`, instance: `i${n % 7}`, startedAt: new Date(time) };
  });
  const fence = { name: 'seed', token: await store.lanes.acquire('seed', 'test', 60_000) };
  await store.lanes.commit(fence, { changes: records.flatMap((record) => executionChanges(record)) });
  return records.toReversed();
}

const idsOf = (executions) => executions.map(({ id }) => id);

describeStores((newStore, kind) => {
  test('the pages of any filter are the executions that pass it, newest first', async () => {
    const store = await testStore(await newStore());
    const jobs = fc.constantFrom('a', 'a.b', 'ab');
    const params = fc.record({ day: fc.constantFrom('1', '01', ''), région: fc.constantFrom('n/e', 'é') });
    const stored = fc.record({
      job: jobs,
      status: fc.constantFrom('completed', 'failed', 'interrupted', 'running'),
      params,
    });
    const records = await seed(store, fc.sample(stored, { seed: 1, numRuns: kind === 'sqlite' ? 400 : 100 }));
    const time = fc.integer({ min: -5, max: records.length / 2 + 5 }).map((n) => new Date(START + n));
    const filters = fc.record(
      {
        job: jobs,
        status: fc.subarray(['completed', 'failed', 'interrupted', 'running'] as const, { minLength: 1 }),
        params: params.chain((both) => fc.constantFrom<Record<string, string>>(both, { day: both.day })),
        instance: fc.constantFrom('i0', 'i3'),
        since: time,
        until: time,
      },
      { requiredKeys: [], noNullPrototype: true },
    );
    const property = fc.asyncProperty(filters, fc.integer({ min: 3, max: 60 }), async (filter, limit) => {
      const expected = records.filter(
        (record) =>
          (filter.job ?? record.job) === record.job &&
          (filter.instance ?? record.instance) === record.instance &&
          // None has a process.
          (filter.status?.includes(record.status.replace('running', 'interrupted') as never) ?? true) &&
          Object.entries(filter.params ?? {}).every(([name, value]) => record.params[name] === value) &&
          record.startedAt >= (filter.since ?? 0) &&
          record.startedAt < (filter.until ?? Infinity),
      );
      const found: string[] = [];
      let after: string | undefined;
      do {
        const page = await findExecutions(store, { ...filter, params: { ...filter.params }, limit, after });
        expect(page.executions).toHaveLength(Math.min(limit, expected.length - found.length));
        found.push(...idsOf(page.executions));
        after = page.next;
      } while (after);
      expect(found).toEqual(idsOf(expected));
    });
    await fc.assert(property, { seed: 2, numRuns: kind === 'sqlite' ? 300 : 30 });

    const latest = ['a.b', 'a', 'ab'].map((name) => records.find(({ job }) => job === name));
    expect(idsOf(await latestExecutions(store))).toEqual(idsOf(latest));
    expect(idsOf(await latestExecutions(store, ['never', 'ab']))).toEqual([latest[2]!.id]);
    expect(idsOf(await interruptedExecutions(store))).toEqual(
      idsOf(records.filter(({ status }) => status === 'running')),
    );
  });

  test("a plan's execution shows each step with what it has committed, while it runs and after", async () => {
    const store = await testStore(await newStore());
    const [held, sink] = [gate(), listSink()];
    let isMended = false;
    const check = async (n) => (n < 3 || isMended ? n : held.opened.then(() => Promise.reject(new Error('no three'))));
    const build = () =>
      sequence(
        step('first', read(listSource(range(5))).write(sink)),
        step(
          'second',
          read(listSource(range(4)), { chunk: 1 })
            .transform(check)
            .write(results('kept')),
        ),
      );
    const shown = async (id) => {
      const { status, totals, steps } = (await getExecution(store, id))!;
      return [status, totals.written, ...steps.map((each) => [each.name, each.status, each.totals.written])];
    };

    const execution = start(build, { store, grace: '10s' });
    const id = await execution.started;
    await expect.poll(() => shown(id)).toEqual(['running', 7, ['first', 'completed', 5], ['second', 'running', 2]]);
    expect(await interruptedExecutions(store)).toEqual([]);
    held.open();
    await execution.finished;
    expect(await shown(id)).toEqual(['failed', 7, ['first', 'completed', 5], ['second', 'failed', 2]]);
    expect((await getExecution(store, id!))!.steps[1].error!.message).toContain('no three');

    isMended = true;
    const again = await run(build, { store });
    expect(await shown(again.execution)).toEqual([
      'completed',
      9,
      ['first', 'passed-over', 5],
      ['second', 'completed', 4],
    ]);
    expect(idsOf((await findExecutions(store, { instance: again.instance })).executions)).toEqual([
      again.execution,
      id,
    ]);
    expect(await getExecution(store, 'é/..')).toBeUndefined();
  });
});

test('a page of common terms that seldom meet reads a bounded number of keys, and the next goes on', async () => {
  const store = await testStore();
  const records = await seed(
    store,
    range(20_000).map((n) => ({
      job: 'a',
      status: n % 2 ? 'failed' : 'completed',
      params: { odd: String(n % 2 === 1 || n === 2) },
    })),
  );
  const filter = { status: 'completed', params: { odd: 'true' } } as const;
  expect(await findExecutions(store, filter)).toEqual({ executions: [], next: expect.any(String) });
  expect(idsOf(await toArray(listExecutions(store, filter)))).toEqual([records.at(-2)!.id]);
});

test.each([
  [{ status: 'done' }, "status must be one of 'running'"],
  [{ limit: 1001 }, 'limit must be a whole number from 1 to 1000'],
  [{ since: new Date(NaN) }, 'since must be a valid Date'],
  [{ after: '../x' }, "after must be an execution's id"],
])('the filter %o is refused by name', async (filter, message) => {
  await expect(findExecutions(await testStore(), filter as never)).rejects.toThrow(message);
});
