import { poll, read, results } from 'millrace';
import { api, csv, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { listSource, run } from '../support/flows.ts';

const source = listSource([1]);
const flow = read(source);
const wrong = (value) => value as never;

test.each([
  [
    () => poll(source, { every: '5 secnds' }),
    "poll(): every must be a duration above zero, such as '250ms', '5s' or '1h30m', but it is '5 secnds'",
  ],
  [() => read(source, wrong({ chunks: 5 })), "read() has no option 'chunks'. Its options are chunk, skip"],
  [() => read(wrong('in.csv')), 'the first argument of read() must be a source'],
  [
    () => flow.transform((n) => n, { concurrency: 0 }),
    'transform(): concurrency must be a whole number, 1 or more, but it is 0',
  ],
  [
    () => flow.filter((n) => n, wrong({ retry: 3 })),
    'filter(): retry must be an object with the options { maxAttempts, backoff, maxBackoff, on, except }, but it is 3',
  ],
  [() => flow.delay('soon'), 'the first argument of delay() must be a duration'],
  [() => flow.queue('q', { rate: '50' }), "queue('q'): rate must be a rate such as '50/s'"],
  [
    () => flow.queue('q', { consumers: { max: 4, growAbove: 20, shrinkBelow: 20 } }),
    'consumers.growAbove (20) must exceed consumers.shrinkBelow (20)',
  ],
  [() => flow.queue('q', { capacity: 100, consumers: { max: 4, growAbove: 100 } }), 'must be below the capacity (100)'],
  [() => flow.queue('q', { consumers: { min: 5, max: 4 } }), 'consumers.min (5) must not exceed consumers.max (4)'],
  [() => flow.queue('q').queue('q').write(results('r')), "the name 'q' is taken by another stage"],
  [() => flow.aggregate.call(wrong(flow)).write(results('r')), 'aggregate-1 has no split() before it'],
  [() => flow.write(wrong('out.csv')), 'write() needs a sink'],
  [() => flow, 'build() must return a flow that ends with .write(sink)'],
  [async () => flow.write(results('r')), 'a promise: it must not be async'],
  [() => results('a/b'), 'the first argument of results() must be a name'],
  [() => csv('in.csv', wrong({ columns: { id: 'int' } })), 'csv(): columns.id must be one of text, integer,'],
  [() => csv('ftp://localhost/in.csv'), 'must be a path, or an http:// or https:// URL'],
  [
    () => sql('oracle://me:hunter2@localhost'),
    "or sqlite:PATH, with the path of a file, but it is 'oracle://me:***@localhost'",
  ],
  [() => sql('sqlite:a.db').table('t', { mode: 'upsert' }), "mode 'upsert' needs a key"],
  [() => api({ baseUrl: 'localhost:8080' }), 'api(): baseUrl must be an http:// or https:// URL'],
] as [() => unknown, string][])('a wrong flow is refused before any work (%#)', async (build, message) => {
  expect(await run(build)).toMatchObject({ status: 'refused', error: { message: expect.stringContaining(message) } });
  expect(source.reads).toEqual([]);
});
