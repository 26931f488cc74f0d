import {
  from,
  job,
  keepSecret,
  liveFlows,
  loadJob,
  metric,
  metricsText,
  poll,
  read,
  runJob,
  sequence,
  serve,
  startJob,
  step,
} from 'millrace';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { samples } from '../support/metrics.ts';

const scrape = async (pattern, service?) => samples(await metricsText(service), pattern);
const named = (name, options = {}) => ({ definition: { name }, ...options });
const copy = (count) => read(from(range(count))).write(listSink());

test('counts add up over executions, and no scrape counts anything twice', async () => {
  const items = range(5);
  const store = await testStore();
  const sink = listSink();
  const build = () =>
    poll(listSource(items), { every: '20ms' })
      .filter((n) => n > 1)
      .write(sink);
  const first = start(build, named('sums', { store }));
  const written = 'records_written_total{job_name="sums"}';
  await expect.poll(() => scrape('sums')).toMatchObject({ [written]: 4, 'jobs_active{job_name="sums"}': 1 });
  first.stop();
  await first.finished;
  items.push(6, 7);
  await run(build, named('sums', { store, drain: true }));
  expect(await scrape('sums')).toMatchObject({
    [written]: 6,
    'records_read_total{job_name="sums"}': 7,
    'stage_messages_total{job_name="sums",stage="filter-1",outcome="filtered"}': 1,
    'executions_total{job_name="sums",status="stopped"}': 1,
    'executions_total{job_name="sums",status="drained"}': 1,
    'execution_duration_seconds_count{job_name="sums"}': 2,
    'jobs_active{job_name="sums"}': 0,
  });
  expect(await scrape(/(flows_waiting|busy_ratio).*sums/)).toEqual({});
});

test('a failure shows until the next execution, and leaves the time of the last success', async () => {
  const lastSuccess = 'job_last_success_timestamp_seconds{job_name="flaky"}';
  const startedAt = Date.now() / 1000;
  const failing = read(from([1]))
    .transform(() => Promise.reject(new Error('bad')))
    .write(listSink());
  await run(() => sequence(step('first', copy(3)), step('second', copy(1))), named('flaky'));
  const { [lastSuccess]: succeededAt } = await scrape('flaky');
  expect(succeededAt).toBeGreaterThanOrEqual(startedAt);
  await run(() => sequence(step('first', copy(3)), step('second', failing)), named('flaky'));
  expect(await scrape('flaky')).toMatchObject({
    [lastSuccess]: succeededAt,
    'job_failed{job_name="flaky"}': 1,
    'steps_total{job_name="flaky",step="first",status="completed"}': 2,
    'steps_total{job_name="flaky",step="second",status="failed"}': 1,
    'step_duration_seconds_bucket{job_name="flaky",step="first",le="+Inf"}': 2,
    'records_written_total{job_name="flaky",step="first"}': 6,
  });
  await run(() => copy(1), named('flaky'));
  expect(await scrape('job_failed.*flaky')).toEqual({ 'job_failed{job_name="flaky"}': 0 });
});

test('a service answers while its store is down, and says so', async () => {
  const store = await testStore();
  let isDown = false;
  const scan = store.state.scan.bind(store.state);
  vi.spyOn(store.state, 'scan').mockImplementation((...args) =>
    isDown ? Promise.reject(new Error('down')) : scan(...args),
  );
  const service = await serve([job({ name: 'served', build: () => copy(1) })], { store, port: 0, trustLocal: true });
  onTestFinished(() => service.stop());
  isDown = true;
  expect(await scrape(/store_up|job_state/, service)).toEqual({
    store_up: 0,
    'job_state{job_name="served",state="idle"}': 1,
  });
  isDown = false;
  expect(await scrape('store_up', service)).toEqual({ store_up: 1 });
});

test('partitions on threads each have a view, and add up in one series', async () => {
  const { write, path } = folder();
  const module = write(
    'parts.js',
    `import { from, job, metric, read, results } from 'millrace';
    import { existsSync } from 'node:fs';
    import { isMainThread } from 'node:worker_threads';
    const parted = metric.counter('parted', { help: 'Parted.', labels: ['main'] });
    export default job({
      name: 'parts',
      build: () => read(from(Array.from({ length: 100 }, (_, n) => n)), { partitions: { count: 2, threads: 2, hash: (n) => n } })
        .transform((n) => (parted.add(1, { main: isMainThread }), n))
        .waitUntil(() => existsSync(${JSON.stringify(path('go'))}), { every: '100ms' })
        .write(results('out')),
    });`,
  );
  const execution = startJob(await loadJob(module), { store: 'memory:', grace: 0 });
  onTestFinished(() => execution.stop());
  await expect
    .poll(() => scrape(/parts|parted/))
    .toMatchObject({
      'flows_waiting{job_name="parts",reason="delay"}': 2,
      'stage_held_messages{job_name="parts",stage="waitUntil-1"}': 100,
      'parted_total{main="false"}': 100,
    });
  expect(new Set((await liveFlows()).map(({ partition }) => partition)).size).toBe(2);

  write('go', '');
  const { read: total } = await execution.finished;
  expect(await liveFlows()).toEqual([]);
  expect(await scrape(/parts|parted/)).toMatchObject({
    'records_read_total{job_name="parts"}': total,
    'records_written_total{job_name="parts"}': 100,
    'parted_total{main="false"}': 100,
  });
});

describe("users' metrics", () => {
  test('are counters, gauges and histograms, and declaring one again gives the same', async () => {
    const declare = () => metric.counter('orders', { help: 'Orders.', labels: ['country', 'paid'] });
    declare().add(2, { country: 'DE', paid: true });
    declare().add(1.5, { country: 'DE', paid: true });
    metric.gauge('orders_open', { help: 'Open.' }).set(-3);
    const sizes = metric.histogram('orders_size', { help: 'Sizes.', buckets: [1, 10] });
    for (const size of [1, 5, 50]) sizes.observe(size);
    expect(await scrape('orders')).toEqual({
      'orders_total{country="DE",paid="true"}': 3.5,
      orders_open: -3,
      'orders_size_bucket{le="1"}': 1,
      'orders_size_bucket{le="10"}': 2,
      'orders_size_bucket{le="+Inf"}': 3,
      orders_size_sum: 56,
      orders_size_count: 3,
    });
  });

  test('have a capped number of series, and lose nothing past the cap', async () => {
    const calls = metric.counter('tenant_calls', { help: 'Calls.', labels: ['tenant'], maxSeries: 2 });
    for (const tenant of [...range(10_000), 1]) calls.add(1, { tenant });
    expect(await scrape('tenant_calls')).toEqual({
      'tenant_calls_total{tenant="1"}': 2,
      'tenant_calls_total{tenant="2"}': 1,
      'tenant_calls_total{tenant="other"}': 9998,
    });
  });

  test('keep a label as short text, with secrets masked', async () => {
    keepSecret('first-secret');
    keepSecret('second-secret');
    const seen = metric.counter('seen', { help: 'Seen.', labels: ['what'] });
    for (const what of ['first-secret', 'second-secret', 'a"} 1\n\\', 'x'.repeat(5000), undefined])
      seen.add(1, { what: what! });
    expect(await scrape('seen_total')).toEqual({
      'seen_total{what="***"}': 2,
      'seen_total{what="a\\"} 1\\n\\\\"}': 1,
      [`seen_total{what="${'x'.repeat(120)}"}`]: 1,
      seen_total: 1,
    });
  });

  const help = 'Help.';
  test.for<[() => unknown, string]>([
    [() => metric.counter('Orders-placed', { help }), 'must be a name in snake case'],
    [() => metric.counter('a', {} as never), "metric.counter('a'): help must be text"],
    [() => metric.counter('a', { help, labels: ['job'] }), "must not have 'job', which Prometheus sets itself"],
    [() => metric.counter('a', { help, labels: ['b', 'b'] }), "must not have 'b' twice"],
    [() => metric.counter('a', { help, maxSeries: 1e6 }), 'maxSeries must be a whole number from 1 to 10000'],
    [() => metric.histogram('a', { help, buckets: [2, 1] }), 'numbers in rising order'],
    [() => metric.gauge('rows_count', { help }), "gives the ending '_count' a meaning"],
    [() => metric.gauge('queue_depth', { help }), "millrace_queue_depth is one of Millrace's own metrics"],
    [() => [metric.gauge('twice', { help }), metric.histogram('twice', { help })], 'declared with another type'],
    [() => metric.counter('falls', { help }).add(-1), 'must be a number, 0 or more, but it is -1'],
    [() => metric.gauge('lost', { help }).set(NaN), 'must be a finite number, but it is NaN'],
  ])('refuse what Prometheus would: %#', ([declare, message]) => {
    expect(declare).toThrow(message);
  });

  test("come back from a stage's threads", async () => {
    const module = folder().write(
      'threads.js',
      `import { from, job, metric, read, results } from 'millrace';
      import { isMainThread } from 'node:worker_threads';
      const scored = metric.counter('scored', { help: 'Scored.', labels: ['main'] });
      const scores = metric.histogram('scored_value', { help: 'Scores.', buckets: [100] });
      export default job({
        name: 'threads',
        build: () => read(from(Array.from({ length: 500 }, (_, n) => n + 1)))
          .transform((n) => (scored.add(1, { main: isMainThread }), scores.observe(n), n), { threads: 2 })
          .write(results('scores')),
      });`,
    );
    await runJob(await loadJob(module), { store: 'memory:' });
    expect(await scrape('scored')).toEqual({
      'scored_total{main="false"}': 500,
      'scored_value_bucket{le="100"}': 100,
      'scored_value_bucket{le="+Inf"}': 500,
      scored_value_sum: 125_250,
      scored_value_count: 500,
    });
  });
});
