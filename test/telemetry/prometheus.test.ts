import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { blocksOf } from '../support/examples.ts';
import { folder, root } from '../support/folder.ts';
import { serveJson } from '../support/json-server.ts';
import { promtool, samples } from '../support/metrics.ts';
import { serve } from '../support/server.ts';
import { describeWith } from '../support/servers.ts';

const shipped = (name) => join(root, 'deploy/monitoring', name);
const namesIn = (text: string) => [...new Set(text.match(/\bmillrace_[a-z_]+/g))].toSorted();

const NIGHTLY = `import { from, job, metric, read, results, sequence, step } from 'millrace';
const checked = metric.counter('checked', { help: 'Rows checked.' });
function check(n) {
  if (process.env.FAIL) throw new Error('it was told to fail');
  checked.add(1);
  return n;
}
export default job({
  name: 'nightly',
  identity: 'run',
  build: () => sequence(step('load', read(from([1, 2, 3])).transform(check).write(results('rows')))),
});`;

const GEOCODE = `import { env, job, metric, poll, results } from 'millrace';
import { api } from 'millrace/channels';
import { memorySource } from 'millrace/testing';
const sizes = metric.histogram('answer_size', { help: 'Sizes of answers.', labels: ['kind'] });
export default job({
  name: 'geocode',
  build() {
    const maps = api({ baseUrl: env('MAPS_URL'), quota: 'maps', rate: '20/s', headers: { 'x-api-key': env('MAPS_KEY') } });
    return poll(memorySource(Array.from({ length: 5000 }, (_, n) => n)))
      .queue('addresses', { consumers: { max: 4 } })
      .transform(async (n) => {
        if (n === 1) throw new Error('no such place');
        sizes.observe(n, { kind: 'a "quoted"\\n' + env('MAPS_KEY') });
        return maps.get('/');
      })
      .write(results('places'));
  },
});`;

describeWith('Prometheus', ['prometheus'], (prometheus) => {
  const ask = async (path, query = {}) => {
    const reply = await fetch(`${prometheus.process.url}/api/v1/${path}?${new URLSearchParams(query).toString()}`);
    const { data, error } = (await reply.json()) as { data; error?: string };
    return error ?? data;
  };
  const valuesOf = async (query) => (await ask('query', { query })).result.map(({ value }) => Number(value[1]));

  test("accepts the manual's configuration and its rule", () => {
    const [configuration, rule] = blocksOf('docs/metrics.md', 'yaml');
    const { write } = folder();
    write('alerts.yml', `groups:\n- name: own\n  rules:\n${rule!.replace(/^/gm, '  ')}`);
    const token = write('token', 'a token');
    const file = write('prometheus.yml', configuration!.replace('/etc/prometheus/millrace-token', token));
    expect(promtool(['check', 'config', file])).toEqual({ status: 0, said: expect.stringContaining('1 rules found') });
  });

  test('accepts the alert rules, and each fires in its test', () => {
    expect(promtool(['check', 'rules', '--lint-fatal', shipped('alerts.yml')])).toMatchObject({ status: 0 });
    expect(promtool(['test', 'rules', shipped('alerts.test.yml')])).toMatchObject({ status: 0 });
    const alertsIn = (name) => new Set(readFileSync(shipped(name), 'utf8').match(/(?<=alert(?:name)?: )\w+/g));
    expect(alertsIn('alerts.test.yml')).toEqual(alertsIn('alerts.yml'));
  });

  test('scrapes a service, and answers each query of the Grafana dashboard from it', async () => {
    const { path, write } = folder();
    mkdirSync(path('flows'));
    write('flows/nightly.js', NIGHTLY);
    write('flows/geocode.js', GEOCODE);
    write('flows/broken.js', 'throw new Error("a typo");');
    const maps = await serveJson((_request, count) => count === 3 && [429, 'no', { 'retry-after': '0' }]);
    const env = { MAPS_URL: maps.url, MAPS_KEY: 'the-key-of-maps', MILLRACE_TOKEN: 'the-token-of-the-service' };
    const options = { cwd: path(), env };
    await cli(['run', 'flows/nightly.js'], options);
    const { output, said } = launch(['serve', 'flows', '--port', '0', '--trust-local'], options);
    await said('"listening"');
    const { url } = jsonLines(output.stderr).find(({ msg }) => msg === 'listening');
    const headers = { authorization: `Bearer ${env.MILLRACE_TOKEN}`, 'content-type': 'application/json' };
    const scrape = async () => (await fetch(`${url}/metrics`, { headers })).text();

    // This process has not run the job, so it knows of the success from the store.
    expect(await scrape()).toMatch(/^millrace_job_last_success_timestamp_seconds{job_name="nightly"} \d{10}/m);
    await fetch(`${url}/api/jobs/nightly/launch`, { method: 'POST', headers, body: '{}' });

    const target = {
      job_name: 'millrace',
      authorization: { credentials: env.MILLRACE_TOKEN },
      static_configs: [{ targets: [new URL(url).host] }],
    };
    const global = { scrape_interval: '1s', evaluation_interval: '1s' };
    writeFileSync(
      join(prometheus.process.folder, 'prometheus.yml'),
      JSON.stringify({ global, rule_files: [shipped('alerts.yml')], scrape_configs: [target] }),
    );
    await prometheus.process.restart();

    const patience = { timeout: 45_000, interval: 250 };
    await expect
      .poll(() => valuesOf('rate(millrace_records_written_total{job_name="geocode"}[1m]) > 0'), patience)
      .toHaveLength(1);
    for (const [query, value] of Object.entries({
      up: 1,
      'millrace_flows_waiting{reason="rate-limit"}': 1,
      'millrace_dead_letters_unresolved{job_name="geocode"}': 1,
      'millrace_limiter_refusals_total{limiter="maps"}': 1,
      'millrace_limiter_quota_limit{limiter="maps"}': 20,
      'millrace_queue_grow_above{queue="addresses"}': 200,
      millrace_checked_total: 3,
      'ALERTS{alertname="MillraceModuleBroken", alertstate="firing"}': 1,
    }))
      await expect.poll(async () => [query, await valuesOf(query)], patience).toEqual([query, [value]]);

    const text = await scrape();
    expect(promtool(['check', 'metrics'], text)).toEqual({ status: 0, said: '' });
    expect(text).not.toContain(env.MAPS_KEY);

    const dashboard = readFileSync(shipped('grafana-dashboard.json'), 'utf8');
    const queries: string[] = JSON.parse(dashboard).panels.flatMap(({ targets = [] }) =>
      targets.map(({ expr }) => expr),
    );
    expect(queries.length).toBeGreaterThan(20);
    for (const query of queries.map((each) => each.replaceAll('$job', '.*').replaceAll('$__rate_interval', '1m')))
      await expect.poll(async () => [query, (await ask('query', { query })).result?.length > 0]).toEqual([query, true]);

    const scraped: string[] = await ask('label/__name__/values');
    const used = namesIn(dashboard + readFileSync(shipped('alerts.yml'), 'utf8'));
    expect(used.filter((name) => !scraped.includes(name))).toEqual([]);

    const documented = readFileSync(join(root, 'docs/metrics.md'), 'utf8');
    const families = [...text.matchAll(/^# TYPE millrace_(\w+)/gm)].map(([, name]) => name);
    expect(new Set(families.filter((name) => !documented.includes(`\`${name}\``)))).toEqual(
      new Set(['answer_size', 'checked_total']),
    );
  }, 120_000);
});

const runNightly = (gateway, env = {}) => {
  const { path, write } = folder();
  return cli(['run', write('nightly.js', NIGHTLY), ...(gateway ? ['--push-metrics', gateway] : [])], {
    cwd: path(),
    env,
  });
};

describeWith('a Pushgateway', ['pushgateway'], (gateway) => {
  test("takes a run's metrics, and keeps the time of the last success through a failure", async () => {
    const { url } = gateway.process;
    const pushed = async () => samples(await (await fetch(`${url}/metrics`)).text());
    const group = 'instance="nightly",job="millrace"';
    const lastSuccess = `job_last_success_timestamp_seconds{${group},job_name="nightly"}`;
    const failed = `job_failed{${group},job_name="nightly"}`;

    expect(await runNightly(url)).toMatchObject({ code: 0 });
    const first = await pushed();
    expect(first).toMatchObject({
      [failed]: 0,
      [`checked_total{${group}}`]: 3,
      [`records_written_total{${group},job_name="nightly",step="load"}`]: 3,
      [`step_duration_seconds_count{${group},job_name="nightly",step="load"}`]: 1,
    });
    expect(Date.now() / 1000 - first[lastSuccess]!).toBeLessThan(60);

    expect(await runNightly(undefined, { FAIL: '1', MILLRACE_PUSH_METRICS: `${url}/` })).toMatchObject({ code: 1 });
    expect(await pushed()).toMatchObject({ [failed]: 1, [lastSuccess]: first[lastSuccess] });
  });
});

test('a push goes through the proxy that the environment names, and a redirect is no success', async () => {
  const [proxy, gateway] = [await serveJson(() => [302, 'sign in']), await serveJson(() => [200])];
  const { stderr } = await runNightly(gateway.url, { http_proxy: proxy.url, no_proxy: '' });
  expect(proxy.seen).toMatchObject([{ method: 'POST', url: `${gateway.url}/metrics/job/millrace/instance/nightly` }]);
  expect(stderr).toContain('push failed with status 302');
});

test('a push that is refused does not fail the job, and its password stays out of the log', async () => {
  const { url, seen } = await serveJson(() => [500, 'the disk is full']);
  const { code, stderr } = await runNightly(url.replace('//', '//pusher:open-sesame@'));
  expect(code).toBe(0);
  expect(stderr).toContain(`the metrics were not pushed to ${url}: push failed with status 500`);
  expect(stderr).not.toContain('open-sesame');
  expect(seen[0]!.headers.authorization).toBe(`Basic ${btoa('pusher:open-sesame')}`);
});

test('a push that is never answered is given up', async () => {
  const { code, stderr } = await runNightly(await serve(() => {}));
  expect([code, stderr]).toEqual([0, expect.stringContaining('it did not answer within 5s')]);
});

test('an address that is no URL is refused before the job runs', async () => {
  const { code, stderr } = await runNightly('pushgateway');
  expect([code, stderr]).toEqual([2, expect.stringContaining('must be a URL such as http://pushgateway:9091')]);
  expect(stderr).not.toContain('starting');
});
