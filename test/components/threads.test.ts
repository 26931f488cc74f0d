import { spawnSync } from 'node:child_process';
import { readFileSync, utimesSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import { BsonValue, loadJob, PreciseDate, startJob } from 'millrace';
import { crashingStore } from 'millrace/testing';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { atEveryStep } from '../support/crashes.ts';
import { capturedLog, deadLetters, range, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { serve } from '../support/server.ts';

const IMPORTS = `
import { existsSync, writeFileSync } from 'node:fs';
import { isMainThread, threadId } from 'node:worker_threads';
import * as millrace from 'millrace';
import { api, csv, jsonl } from 'millrace/channels';
const { from, job, read, results } = millrace;
const anyParams = (value) => ({ '~standard': { version: 1, vendor: 'test', validate: (given) => ({ value: value(given) }) } });
`;

const moduleOf = (input, stages, settings = '') =>
  `${IMPORTS}export default job({ name: 'test', ${settings} build: ({ params }) =>
    read(from(${input}), { skip: { limit: 9 } })${stages}.write(results('out')) });`;

async function runModule(input, stages, settings = '') {
  const store = await testStore();
  const { lines, log } = capturedLog();
  const loaded = await loadJob(folder().write('flow.js', moduleOf(input, stages, settings)));
  const summary = await startJob(loaded, { store, log }).finished;
  const letters = await deadLetters(store);
  return { summary, lines, letters, rows: (await storedResults(store, 'out')) as never[] };
}

const upTo = (count) => `Array.from({ length: ${count} }, (_, index) => index + 1)`;

test('each kind of stage runs on threads with the same parameters, and order is kept', async () => {
  const { rows } = await runModule(
    upTo(3000),
    `.split(function* (n) { yield { n, split: !isMainThread }; yield { n: -n }; }, { threads: 2 })
     .filter(({ n }) => !isMainThread && n > 0 && new (class {})(), { threads: 1 })
     .enrich('host', () => !isMainThread && params.url.host, { threads: 1 })
     .validate(anyParams((message) => ({ ...message, valid: !isMainThread })), { threads: 1 })
     .transform((message) => ({ ...message, at: !isMainThread && params.at }), { threads: 2, orderBy: ({ n }) => n % 50 })`,
    "params: anyParams(() => ({ url: new URL('https://example.com'), at: isMainThread ? 5n : 0 })),",
  );
  expect(rows).toEqual(range(3000).map((n) => ({ n, split: true, host: 'example.com', valid: true, at: 5n })));
});

test('two threads work at the same time', async () => {
  const files = folder();
  const { rows } = await runModule(
    '[0, 1]',
    `.transform((n) => {
      writeFileSync(${JSON.stringify(files.path('started'))} + n, '');
      while (!existsSync(${JSON.stringify(files.path('started'))} + (1 - n)));
      return threadId;
    }, { threads: 2, timeout: '20s' })`,
  );
  expect(new Set([...rows, threadId]).size).toBe(3);
});

test('values, headers and log lines cross intact, and a value that would not is a bad record', async () => {
  const { rows, lines, letters } = await runModule(
    `[{ at: new Date(5), exact: new millrace.PreciseDate(5, 7), big: 2n ** 70n, buffer: Buffer.of(1), bytes: Uint8Array.of(2),
        id: new millrace.BsonValue('uuid', 'x'), map: new Map([[1, NaN]]), none: undefined }, 'bad']`,
    `.transform((message, { headers, idempotencyKey, attempt, log }) => {
      if (message === 'bad') return { url: new URL('https://example.com') };
      log.warn({ n: 1 }, 'hello');
      log.debug('unheard');
      return { message, text: message.exact.toISOString() + message.buffer.toString('hex'), headers, idempotencyKey, attempt };
    }, { threads: 1 })`,
  );
  expect(rows).toStrictEqual([
    {
      message: {
        at: new Date(5),
        exact: new PreciseDate(5, 7),
        big: 2n ** 70n,
        buffer: Buffer.of(1),
        bytes: Uint8Array.of(2),
        id: new BsonValue('uuid', 'x'),
        map: new Map([[1, NaN]]),
        none: undefined,
      },
      text: '1970-01-01T00:00:00.005007Z01',
      headers: { id: expect.stringMatching(/\/1$/), place: expect.stringMatching(/ 1$/), path: [] },
      idempotencyKey: expect.stringMatching(/^[\da-f]{32}$/),
      attempt: 1,
    },
  ]);
  expect(lines.filter(({ place }) => String(place).endsWith('1'))).toMatchObject([
    { level: 40, msg: 'hello', n: 1, stage: 'transform-1' },
  ]);
  expect(letters[0]!.error.message).toMatch(/^the result must be storable .* at url .* an instance of URL/);
});

test('errors keep their class, fields, cause and stack, and are retried or waited out', async () => {
  const { rows, letters, summary } = await runModule(
    "['retry', 'outage', 'fallback', 'dead']",
    `.transform(function risky(kind, { attempt }) {
      if (kind === 'retry' && attempt === 1) throw new Error('again');
      if (kind === 'outage' && (globalThis.outages = (globalThis.outages ?? 0) + 1) < 2) throw new millrace.OutageError('down');
      if (kind === 'fallback') throw Object.assign(new RangeError('far', { cause: new TypeError('why') }), { code: 7n });
      if (kind === 'dead') null.field;
      return kind + attempt;
    }, {
      threads: 1,
      retry: { maxAttempts: 2, backoff: 0 },
      fallback({ error }) {
        if (!(error instanceof RangeError)) throw error;
        return [error.message, error.code, error.cause instanceof TypeError];
      },
    })`,
  );
  expect(rows).toEqual(['retry2', 'outage1', ['far', 7n, true]]);
  expect(letters).toMatchObject([
    { error: { name: 'TypeError', stack: expect.stringMatching(/risky .*flow\.js:\d+/) } },
  ]);
  expect(summary.status).toBe('completed');
});

test('a timeout stops an endless loop, and fires the signal', async () => {
  const { rows } = await runModule(
    upTo(4),
    `.transform(async (n, { signal }) => {
      while (n === 1);
      if (n === 2) await new Promise((resolve) => signal.addEventListener('abort', resolve)).then(() => (globalThis.heard = true));
      return globalThis.heard ?? n;
    }, { threads: 1, timeout: '500ms', fallback: ({ error }) => error.name })`,
  );
  expect(rows).toEqual(['TimeoutError', 'TimeoutError', true, true]);
});

test('a thread that dies is replaced, and only a message that ends it each time is a bad record', async () => {
  const marker = JSON.stringify(folder().path('died'));
  const { rows, letters } = await runModule(
    upTo(500),
    `.transform((n) => {
      if (n === 100 && !existsSync(${marker})) return new Promise(() => setTimeout(() => { writeFileSync(${marker}, ''); throw new Error('stray'); }));
      return n === 300 ? process.exit(3) : n;
    }, { threads: 2 })`,
  );
  expect(rows).toEqual(range(500).filter((n) => n !== 300));
  expect(letters).toMatchObject([
    { message: 300, error: { message: 'it ends the thread that it runs on: it exited with code 3' } },
  ]);
});

test('a crash at each step changes nothing', async () => {
  const source = moduleOf(upTo(4), '.split((n) => [n, -n], { threads: 1 }).aggregate()', "identity: 'params',");
  const loaded = await loadJob(folder().write('flow.js', source.replace('skip:', 'chunk: 2, skip:')));
  const steps = await atEveryStep(async (step) => {
    const store = await testStore();
    const crashing = crashingStore(store, step);
    for (const on of [crashing, store]) await startJob(loaded, { store: on, grace: 0 }).finished;
    expect(await storedResults(store, 'out')).toEqual(range(4).map((n) => ({ original: n, parts: [n, -n] })));
    return Number(crashing.hasCrashed);
  });
  expect(steps).toBeGreaterThan(3);
});

test('the command line runs a TypeScript module on threads, and keeps their prints out of its summary', async () => {
  const files = folder();
  const path = files.write(
    'flow.ts',
    `${IMPORTS}export default job({ name: 'test', params: anyParams(({ times }) => ({ times: Number(times) })), build: ({ params }) =>
      read(from([1, 2]))
        .transform((n: number) => (console.log('noise'), isMainThread ? 0 : n * params.times), { threads: 2 })
        .write(jsonl(${JSON.stringify(files.path('out.jsonl'))})) });`,
  );
  const { code, stdout } = await cli(['run', path, 'times=5', '--json']);
  expect([code, JSON.parse(stdout).status]).toEqual([0, 'completed']);
  expect(readFileSync(files.path('out.jsonl'), 'utf8')).toBe('5\n10\n');
});

const ON_THREAD =
  "({ name: 'test', build: () => read(from([1])).filter(() => !isMainThread, { threads: 1 }).write(results('out')) })";
const RUN =
  "const { written, error } = await millrace.startJob(mine, { store: 'memory:' }).finished; console.log(error?.message ?? written);";

test.each([
  ['by a named export', `export const mine = job${ON_THREAD};`, `import { mine } from './flow.js';${RUN}`, /^1$/],
  [
    'from a factory',
    `import { make } from './make.js'; export default make();`,
    `import mine from './flow.js';${RUN}`,
    /^1$/,
  ],
  ['in the program itself', '', `const mine = job${ON_THREAD};${RUN}`, /defined in the program itself.*Export the job/],
  [
    'inside an export',
    `export const all = [job${ON_THREAD}];`,
    `import { all } from './flow.js'; const [mine] = all;${RUN}`,
    /exports no job named 'test'/,
  ],
  [
    'from a module that runs it',
    `export const mine = job${ON_THREAD}; export const run = millrace.runJob(mine, { store: 'memory:' }); if (!isMainThread) await run;`,
    "import { run } from './flow.js'; await run.catch((error) => console.log(error.message));",
    /the module runs a job when it is imported/,
  ],
])('a program that takes its job %s', (_how, flow, program, printed) => {
  const files = folder();
  files.write('make.js', `${IMPORTS}export function make() { return job${ON_THREAD}; }`);
  files.write('flow.js', IMPORTS + flow);
  const { stdout } = spawnSync(process.execPath, [files.write('main.js', IMPORTS + program)], { encoding: 'utf8' });
  expect(stdout.trim()).toMatch(printed);
});

test.each([
  ['.transform((n) => n, { threads: 2, concurrency: 2 })', 'refused', /threads or concurrency, not both/],
  [
    ".transform((n) => n, { threads: 1, name: isMainThread ? 'a' : 'b' })",
    'refused',
    /^a can't run on threads: .*same flow each time/,
  ],
  [".split(() => csv('a.csv'), { threads: 1 })", 'failed', /a split with threads or remote can't be given a source/],
  ['.split(function* () { for (;;) yield 1; }, { threads: 1 })', 'failed', /at most 100000 parts/],
])('%s is %s', async (stages, status, message) => {
  const { summary } = await runModule('[1]', stages);
  expect(summary).toMatchObject({ status, error: { message: expect.stringMatching(message) } });
});

test('a module that changes while its job runs is not mixed with the old one', async () => {
  const path = folder().write('flow.js', moduleOf('[1]', '.transform((n) => n, { threads: 1 })'));
  const loaded = await loadJob(path);
  utimesSync(path, 1, 1);
  const { error } = await startJob(loaded, { store: 'memory:' }).finished;
  expect(error?.message).toMatch(/flow\.js has changed since/);
});

test('an API client on a thread fails the job before any request, since it would not share its quota', async () => {
  let requests = 0;
  const baseUrl = await serve((_request, response) => response.end(String(++requests)));
  const { summary } = await runModule(
    '[1]',
    `.transform(() => api({ baseUrl: '${baseUrl}' }).get('/'), { threads: 1 })`,
  );
  expect(summary.error?.message).toMatch(/can't be used on a thread, where it would not share its quota/);
  expect(requests).toBe(0);
});

test.each([
  ['flow.js', "(await import('./flow.js')).default"],
  ['flow.js', "await millrace.loadJob('flow.js')"],
  ['flow.ts', "await millrace.loadJob('flow.ts')"],
])('an error keeps a class that %s exports, when the job is %s', (name, mine) => {
  const files = folder();
  const stages = `.filter(() => { throw new Hidden(); }, { threads: 1, fallback: ({ error }) => error instanceof Declined })`;
  files.write(
    name,
    `${moduleOf('[1]', stages)} export class Declined extends Error {} class Hidden extends Declined {}`,
  );
  const main = files.write('main.js', `${IMPORTS}const mine = ${mine};${RUN}`);
  expect(spawnSync(process.execPath, [main], { encoding: 'utf8', cwd: files.path() }).stdout).toBe('1\n');
});
