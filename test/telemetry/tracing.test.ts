import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { from, keepSecret, loadJob, poll, read, runJob, sequence, step } from 'millrace';
import { api } from 'millrace/channels';
import { traceCall } from 'millrace/kit';
import { beforeEach, expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { listSink, listSource, range, run, start } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { serveJson } from '../support/json-server.ts';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

const spans = (name?) => exporter.getFinishedSpans().filter((span) => name === undefined || span.name === name);
const parentOf = (span) => spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name;

const lookUp = (source, baseUrl, path = '/places') => {
  const client = api({ baseUrl });
  return source.transform(() => client.get(path, { query: { q: 'an address' } })).write(listSink());
};

test('a job, its steps, their calls and their commits are one trace, which the provider is told of', async () => {
  const { url, seen } = await serveJson();
  const summary = await run(() => sequence(step('find', lookUp(read(from([1])), url))));
  expect(spans().map((span) => [span.name, parentOf(span)])).toEqual([
    ['GET', 'step find'],
    ['commit write', 'step find'],
    ['step find', 'job test'],
    ['job test', undefined],
  ]);
  const [call, commit, , job] = spans();
  const flow = { 'millrace.job': 'test', 'millrace.execution': summary.execution, 'millrace.step': 'find' };
  expect(call!.kind).toBe(SpanKind.CLIENT);
  expect(call!.attributes).toEqual({
    ...flow,
    'http.request.method': 'GET',
    'http.response.status_code': 200,
    'server.address': '127.0.0.1',
    'server.port': Number(new URL(url).port),
    'url.full': `${url}/places`,
  });
  expect(commit!.attributes).toEqual({
    ...flow,
    'millrace.stage': 'write',
    'millrace.sink': 'the list sink',
    'millrace.rows': 1,
  });
  expect(job!.attributes).toMatchObject({
    'millrace.status': 'completed',
    'millrace.execution': summary.execution,
    'millrace.written': 1,
  });
  expect(seen[0]!.headers.traceparent).toBe(`00-${job!.spanContext().traceId}-${call!.spanContext().spanId}-01`);
});

test('a failure marks its spans, and none has a secret', async () => {
  keepSecret('s3cret-in-the-path');
  const { url } = await serveJson(() => [400, 'no such hook: s3cret-in-the-path']);
  await run(() =>
    sequence(step('find', lookUp(read(from([1])), url.replace('//', '//me:pa55word@'), '/hooks/s3cret-in-the-path'))),
  );
  expect(spans().map(({ name, status, attributes }) => [name, status.code, attributes['error.type']])).toEqual([
    ['GET', SpanStatusCode.ERROR, '400'],
    ['step find', SpanStatusCode.ERROR, 'failed'],
    ['job test', SpanStatusCode.ERROR, 'failed'],
  ]);
  expect(spans('job test')[0]!.status.message).toContain('no such hook: ***');
  const exported = JSON.stringify(spans().map(({ attributes, status, events }) => [attributes, status, events]));
  expect(exported).not.toMatch(/s3cret|pa55word/);
});

test('another origin is not told of the trace', async () => {
  const foreign = await serveJson();
  const { url, seen } = await serveJson(() => [302, '', { location: foreign.url }]);
  await run(() => lookUp(read(from([1])), url));
  expect([seen, foreign.seen].map(([first]) => 'traceparent' in first!.headers)).toEqual([true, false]);
  expect(spans('GET')).toHaveLength(2);
});

test("a polling job's calls are traces of their own, which link to the job", async () => {
  const { url } = await serveJson();
  const execution = start(() => {
    const polled = poll(listSource([1, 2, 3])).transform(() => trace.getTracer('own').startSpan('own').end() ?? 1);
    return lookUp(polled, url);
  });
  await expect.poll(() => execution.progress().written).toBe(3);
  execution.stop();
  await execution.finished;
  expect(spans().filter((span) => span.parentSpanContext)).toEqual([]);
  const { spanId } = spans('job test')[0]!.spanContext();
  expect(spans('GET').map(({ links }) => links.map((link) => link.context.spanId))).toEqual([
    [spanId],
    [spanId],
    [spanId],
  ]);
});

test("a long job's trace stops growing, and a span of the user's keeps its children", async () => {
  const call = (name) =>
    traceCall(
      () => ({ name, attributes: {} }),
      async () => true,
    );
  const inOwnSpan = () =>
    trace.getTracer('own').startActiveSpan('own', (span) => call('inner').finally(() => span.end()));
  await run(() =>
    read(from(range(1101)))
      .filter((n) => (n > 1100 ? inOwnSpan() : call('call').then(() => false)))
      .write(listSink()),
  );
  const calls = spans('call');
  expect(calls.filter((span) => span.parentSpanContext)).toHaveLength(1000);
  expect(calls.filter(({ links }) => links.length === 1)).toHaveLength(100);
  expect(spans('inner').map(parentOf)).toEqual(['own']);
});

test("calls on a partition's thread are in their step's trace", async () => {
  const { url, seen } = await serveJson();
  const module = folder().write(
    'parts.js',
    `import { from, job, read, results, sequence, step } from 'millrace';
    import { api } from 'millrace/channels';
    import { isMainThread } from 'node:worker_threads';
    const flow = () => read(from([1, 2, 3, 4, 5, 6]), { partitions: { count: 2, hash: (n) => n } })
      .transform(() => api({ baseUrl: '${url}' }).get(isMainThread ? '/main' : '/thread'))
      .write(results('out'));
    export default job({ name: 'parts', build: () => sequence(step('find', flow())) });`,
  );
  await runJob(await loadJob(module), { store: 'memory:' });
  const calls = spans('GET');
  expect(
    calls.map((span) => [parentOf(span), span.attributes['url.full'], span.attributes['http.response.status_code']]),
  ).toEqual(Array(6).fill(['step find', `${url}/thread`, 200]));
  expect(new Set(calls.map(({ attributes }) => attributes['millrace.partition'])).size).toBe(2);
  const { traceId, spanId } = spans('step find')[0]!.spanContext();
  expect(new Set(seen.map(({ headers }) => headers.traceparent))).toEqual(new Set([`00-${traceId}-${spanId}-01`]));
});

test("an SDK's own instrumentation makes no second span for a request", async () => {
  const own = () => trace.getTracer('undici').startSpan('request').isRecording();
  const recorded: boolean[] = [];
  const call = (isLeaf) =>
    traceCall(
      () => ({ name: 'call', attributes: {}, isLeaf }),
      async () => recorded.push(own()),
    );
  await run(() =>
    read(from([true, false]))
      .transform(call)
      .write(listSink()),
  );
  expect(recorded).toEqual([false, true]);
});

test('without an SDK, a run loads neither OpenTelemetry nor prom-client, and sends no trace', async () => {
  const { url, seen } = await serveJson();
  const module = folder().write(
    'plain.js',
    `import { createRequire } from 'node:module';
    import { from, job, read, results } from 'millrace';
    import { api } from 'millrace/channels';
    process.on('exit', () => console.log(Object.keys(createRequire(import.meta.url).cache).join()));
    export default job({ name: 'plain', build: () => read(from([1])).transform(() => api({ baseUrl: '${url}' }).get('/')).write(results('out')) });`,
  );
  const { code, stdout } = await cli(['run', module]);
  expect([code, stdout]).toEqual([0, expect.stringContaining('undici')]);
  expect(stdout).not.toMatch(/opentelemetry|prom-client/);
  expect(seen[0]!.headers).not.toHaveProperty('traceparent');
});
