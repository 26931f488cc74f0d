import { FatalError, poll, read, results } from 'millrace';
import { jsonl } from 'millrace/channels';
import { describe, expect, test, vi } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { listSource, range, run, start, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { namedSink } from '../support/named-sink.ts';

const broken = () => Promise.reject(new FatalError('broken'));
const double = (n) => n * 2;
const twice = (n) => [n, n];
const out = results('out');

/** Runs one version of a flow over 1, 2, 3 until `stage` holds messages, and returns a way to deploy others. */
async function holding(stage, version) {
  const store = await testStore();
  const source = () => read(listSource(range(3)));
  const first = start(() => version(source()), { store });
  await vi.waitFor(() => expect(first.progress().stages[stage]?.held).toBeGreaterThan(0), {
    interval: 2,
    timeout: 20_000,
  });
  first.stop();
  await first.finished;
  return async (next) => {
    const clock = new VirtualClock(new Date());
    const { status, error } = await clock.runUntil(run(() => next(source()), { store, clock }));
    return error ? `${status}: ${error.message}` : storedResults(store, 'out');
  };
}

describe('while messages are queued', () => {
  const queued = () =>
    holding('q', (flow) => flow.transform(double, { name: 'double' }).queue('q').transform(broken).write(out));

  test.each([
    ['stateless stages come and go', (flow) => flow.filter(Boolean).queue('q').filter(Boolean)],
    ['a delay is added behind', (flow) => flow.queue('q').delay('1h')],
    ['a queue is added in front', (flow) => flow.queue('new').queue('q')],
    [
      'a split is added and closed behind',
      (flow) =>
        flow
          .queue('q')
          .split(twice)
          .aggregate()
          .transform(({ original }) => original),
    ],
    ['a tap is added behind', (flow) => flow.queue('q').tap(results('copy'))],
  ])('it goes on if %s', async (_, change) => {
    expect(await (await queued())((flow) => change(flow).write(out))).toEqual([2, 4, 6]);
  });

  test.each([
    [
      (flow) => flow,
      "it is no longer in the flow. If it is still there, give it { name: 'q' }. Otherwise: Finish them",
    ],
    [(flow) => flow.delay(1, { name: 'q' }), 'it is no longer in the flow'],
    [(flow) => flow.discardState('q'), 'it is no longer in the flow'],
    [(flow) => flow.split(twice).queue('q').aggregate(), 'the splits and aggregates around it have changed'],
    [(flow) => flow.queue('q').transform(double, { name: 'double' }), "'double' has moved behind it"],
  ])('a change that would lose or mishandle them is refused, and loses nothing (%#)', async (change, why) => {
    const deploy = await queued();
    expect(await deploy((flow) => change(flow).write(out))).toContain(`refused: 'q' still holds messages, but ${why}`);
    expect(await deploy((flow) => flow.queue('q').write(out))).toEqual([2, 4, 6]);
  });
});

describe('while messages are delayed', () => {
  const delayed = () => holding('delay-1', (flow) => flow.delay('1h').transform(double).write(out));

  test.each([
    (flow) => flow.delay('1h').transform(double).delay('1m'),
    (flow) => flow.delay('1m', { name: 'new' }).delay('2h').transform(double),
    (flow) => flow.delay('1m').delay('1h', { name: 'delay-1' }).transform(double),
  ])('another delay may be added where the two can be told apart (%#)', async (change) => {
    expect(await (await delayed())((flow) => change(flow).write(out))).toEqual([2, 4, 6]);
  });

  test('a new delay in front does not inherit them', async () => {
    const deploy = await delayed();
    expect(await deploy((flow) => flow.delay('1m').filter(Boolean).delay('1h').transform(double).write(out))).toContain(
      "'delay-1' still holds messages, but it can't be told from the flow's other delay stages. If it is still there, give it { name: 'delay-1' }",
    );
  });
});

test('half-aggregated groups keep their split and their aggregate', async () => {
  const inner = (flow) => flow.split((n) => [n, -n]).delay((n) => (n < 0 ? '1h' : 0));
  const deploy = await holding('aggregate-1', (flow) => inner(flow).aggregate().write(out));
  expect(await deploy((flow) => inner(flow).write(out))).toMatch(/^refused: .* still holds messages/);
  expect(await deploy((flow) => inner(flow.split(twice).aggregate()).aggregate().write(out))).toMatch(/^refused/);
  const finished = (flow) => inner(flow.filter(Boolean)).transform(double).aggregate();
  expect(
    await deploy((flow) =>
      finished(flow)
        .transform(({ parts }) => parts)
        .write(out),
    ),
  ).toEqual([
    [1, -2],
    [2, -4],
    [3, -6],
  ]);
});

describe('branches', () => {
  test('one with queued messages can be mended and reordered, but not removed', async () => {
    const by = (n) => (n === 1 ? 'one' : 'more');
    const deploy = await holding('route-1.more.queue', (flow) =>
      flow.route(by, { one: results('one'), more: (more) => more.transform(broken).write(out) }),
    );
    expect(await deploy((flow) => flow.route(by, { otherwise: results('one') }))).toMatch(
      /'route-1.(one|more).queue' still holds messages, but it is no longer in the flow. Put its branch back/,
    );
    expect(await deploy((flow) => flow.route(by, { more: out, one: results('one') }))).toEqual([2, 3]);
  });

  test('a polling job may gain and lose an idle one', async () => {
    const store = await testStore();
    const items: number[] = [];
    const [main, copy] = [namedSink('main'), namedSink('copy')];
    for (const change of [(flow) => flow, (flow) => flow.tap(copy), (flow) => flow, (flow) => flow.tap(copy)]) {
      items.push(items.length + 1);
      await run(() => change(poll(listSource(items))).write(main), { store, drain: true });
    }
    expect([main.rows, copy.rows]).toEqual([
      [1, 2, 3, 4],
      [2, 4],
    ]);
  });

  test("a polling job's file is not begun again under another id", async () => {
    const store = await testStore();
    const file = jsonl(folder().path('out.jsonl'));
    await run(() => poll(listSource([1])).write(file), { store, drain: true });
    const { error } = await run(() => poll(listSource([1])).multicast({ file, out }), { store, drain: true });
    expect(error?.message).toContain('its output would be begun again. A sink is known by its branch');
  });

  test('a job that ends is left with no sink that has only part of the output', async () => {
    const store = await testStore();
    const [main, copy] = [namedSink('main'), namedSink('copy')];
    const source = () => read(listSource(range(3)), { chunk: 1 });
    const errorOf = async (build) => (await run(build, { store, definition: { identity: 'params' } })).error?.message;
    await errorOf(() =>
      source()
        .transform((n) => (n === 3 ? broken() : n))
        .write(main),
    );
    expect(await errorOf(() => source().tap(copy).write(main))).toContain(
      "the sink 'tap-1.write' (copy) is new, and would lack the messages that have already passed",
    );
    expect(await errorOf(() => source().route(() => 'a', { a: copy }))).toContain(
      "the sink 'write' (main) is no longer in the flow, but it has part of the output",
    );
    expect(await errorOf(() => source().transform(Number).onError(copy).write(main))).toBeUndefined();
    expect(main.rows).toEqual([1, 2, 3]);
  });
});

test('a source keeps its position unless that is discarded', async () => {
  const store = await testStore();
  const sink = namedSink('out');
  const errorOf = async (flow) => (await run(() => flow.write(sink), { store, drain: true })).error?.message;
  const renamed = poll(listSource([1, 2]), { name: 'orders' });
  await errorOf(poll(listSource([1, 2])));
  expect(await errorOf(renamed)).toBe(
    "'read' has its position in list, but it is no longer in the flow. If it is still there, give it { name: 'read' }. " +
      "To do without that, add .discardState('read') to the flow, or pass --new-instance to start over",
  );
  expect(await errorOf(renamed.discardState('read'))).toBeUndefined();
  expect(await errorOf(renamed)).toBeUndefined();
  expect(sink.rows).toEqual([1, 2, 1, 2]);
});

test('seen keys are neither left behind nor handed to another stage, unless they are discarded', async () => {
  const store = await testStore();
  const items = [1, 2];
  const sink = namedSink('out');
  const deploy = async (change) =>
    (await run(() => change(poll(listSource(items))).write(sink), { store, drain: true })).error?.message;
  const once = (flow) => flow.dedupe((n) => n, { within: '1d' });
  const byTens = (flow) => flow.dedupe((n) => n * 10, { within: '1d' });
  expect(await deploy(once)).toBeUndefined();
  items.push(1, 3);
  expect(await deploy((flow) => flow)).toMatch(
    /^'dedupe-1' has state from earlier messages, .*discardState\('dedupe-1'\)/,
  );
  expect(await deploy((flow) => once(byTens(flow)))).toContain("can't be told from the flow's other dedupe stages");
  expect(await deploy((flow) => byTens(once(flow.filter(Boolean))))).toBeUndefined();
  expect(sink.rows).toEqual([1, 2, 3]);

  items.push(1, 3);
  expect(await deploy((flow) => byTens(flow).discardState('dedupe-1'))).toBeUndefined();
  expect(sink.rows).toEqual([1, 2, 3, 1]);
  const left = await store.state.scan({ from: 'work/', to: 'work0' }, 1000);
  expect(left.filter(({ key }) => key.includes('/dedupe-1/'))).toEqual([]);
});

test('a new branch may not gather groups that have partly passed it', async () => {
  const parts = (flow) => flow.split((n) => [n, -n]).delay((n) => (n < 0 ? '1h' : 0));
  const deploy = await holding('aggregate-1', (flow) => parts(flow).aggregate().write(out));
  const gathering = (copy) => copy.aggregate().write(results('copy'));
  expect(await deploy((flow) => parts(flow).tap(gathering).aggregate().write(out))).toContain(
    "'aggregate-1' still holds messages, but the new 'tap-1.aggregate-1' would wait for them in vain",
  );
});

test('parked messages are not handed to a stage that has taken their ordinal', async () => {
  const paced = (flow) => flow.throttle('1/h');
  const deploy = await holding('throttle-1', (flow) => paced(flow).write(out));
  expect(await deploy((flow) => flow.throttle('9/s').throttle('1/h').write(out))).toContain(
    "'throttle-1' has parked messages, but it can't be told",
  );
});

describe('while a branch holds messages', () => {
  const stuck = (flow) => flow.transform(broken).write(out);
  const mended = (flow) => flow.transform(double).write(out);
  const [main, other] = [results('main'), results('other')];
  const decline = () => Promise.reject(new Error('declined'));

  async function service(version) {
    const store = await testStore();
    const deploy = async (change) =>
      (await run(() => change(poll(listSource(range(3)))).write(main), { store, drain: true })).error?.message ??
      storedResults(store, 'out');
    expect(await deploy(version)).toContain('broken');
    return deploy;
  }

  test('a new tap in front does not get them, and one behind may be added', async () => {
    const deploy = await service((flow) => flow.tap(stuck));
    expect(await deploy((flow) => flow.tap(other).tap(mended))).toContain(
      "'tap-1.queue' still holds messages, but 'tap-1' can't be told from the flow's other tap stages. If it is still there, give it { name: 'tap-1' }",
    );
    expect(await deploy((flow) => flow.tap(mended).tap(other))).toEqual([2, 4, 6]);
  });

  test('two taps may change places only by name', async () => {
    const deploy = await service((flow) => flow.tap(stuck).tap(other));
    expect(await deploy((flow) => flow.tap(other).tap(mended))).toContain("'tap-1' can't be told");
    expect(await deploy((flow) => flow.tap(other).tap(mended, { name: 'tap-1' }))).toEqual([2, 4, 6]);
  });

  test('the error route of a new stage does not get them', async () => {
    const deploy = await service((flow) => flow.transform(decline).onError(stuck));
    const undo = (failed) => failed.transform(({ message }) => -message).write(out);
    const change = (options) => (flow) => flow.filter(Boolean).onError(out).transform(decline).onError(undo, options);
    expect(await deploy(change({}))).toContain("'onError-1' can't be told");
    expect(await deploy(change({ name: 'onError-1' }))).toEqual([-1, -2, -3]);
  });
});

test('a sink that has moved to another ordinal is told how to keep its id, and its commit in doubt', async () => {
  const store = await testStore();
  const items = [1, 2];
  let isCutOff = true;
  const audit = namedSink('audit', {
    afterCommit() {
      if (isCutOff) throw new FatalError('cut off');
    },
  });
  const [added, main] = [namedSink('added'), namedSink('main')];
  const deploy = async (change) =>
    (await run(() => change(poll(listSource(items))).write(main), { store, drain: true })).error?.message;
  expect(await deploy((flow) => flow.tap(audit))).toContain('cut off');
  isCutOff = false;
  expect(await deploy((flow) => flow.tap(added).tap(audit))).toContain("give it { name: 'tap-1' }");
  expect(await deploy((flow) => flow.tap(audit))).toBeUndefined();

  items.push(3);
  expect(await deploy((flow) => flow.tap(added).tap(audit))).toContain(
    "the job has written to audit as 'tap-1.write', but that sink is now 'tap-2.write'",
  );
  expect(await deploy((flow) => flow.tap(added).tap(audit, { name: 'tap-1' }))).toBeUndefined();
  expect([audit.rows, added.rows]).toEqual([[1, 2, 3], [3]]);
});
