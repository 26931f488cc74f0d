import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { deadLetters, range, testStore } from '../support/flows.ts';
import { exec, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { project } from './support.ts';

const reading = (options) => `read(csv(at('in.csv'), { columns }), { ${options} })`;
const table = (name, options = '{}') => `sql('sqlite:' + at('out.db')).table('${name}', ${options})`;

describeStores((newStore) => {
  test('partitions that run at once commit no more bad records than the limit, so mending the others is enough', async () => {
    const job = project(
      `${reading('partitions: 4, chunk: 7, skip: { limit: 3 }')}
        .transform((row) => { if (row.account === 'A0' && !existsSync(at('mended'))) throw new Error('no'); return row; })
        .write(${table('t', '{ create: true }')})`,
      140,
    );
    const store = await testStore(await newStore());
    for (const _ of range(2)) {
      expect((await job.run(store)).error?.message).toMatch(
        /in\.csv line \d+, .* more bad records than the skip limit of 3/,
      );
      expect(await deadLetters(store)).toHaveLength(3);
    }
    job.write('mended', '');
    expect(await job.run(store)).toMatchObject({ status: 'completed', deadLetters: 0 });
    expect(query(job.path('out.db'), 'SELECT count(*), count(DISTINCT id) FROM t')).toEqual([[137, 137]]);
  }, 60_000);
});

test('a chunk that fails gives back what it had claimed of the limit', async () => {
  const job = project(`${reading('partitions: { count: 2, threads: 1 }, skip: { limit: 2 }')}.write(${table('t')})`);
  exec(job.path('out.db'), 'CREATE TABLE t (id INTEGER CHECK (id <> 5), account TEXT)');
  job.write('in.csv', readFileSync(job.path('in.csv'), 'utf8').replaceAll(/^(3|4|81|82),/gm, 'x$1,'));
  const store = await testStore();
  expect((await job.run(store)).error?.message).toMatch(/^partition 1: .*in\.csv line 6, at write/);
  expect((await deadLetters(store)).map(({ message }) => message)).toEqual(['x81,A3', 'x82,A4']);
});

test('sinks that are consolidated share what the partitions have left of the limit', async () => {
  const atomic = (name) => `(flow) => flow.write(${table(name, '{ atomic: true }')})`;
  const job = project(
    `${reading('partitions: 2, skip: { limit: 3 }')}.multicast({ a: ${atomic('a')}, b: ${atomic('b')} })`,
  );
  for (const name of 'ab') exec(job.path('out.db'), `CREATE TABLE ${name} (id INTEGER CHECK (id > 2), account TEXT)`);
  expect((await job.run(await testStore())).error?.message).toContain('more bad records than the skip limit of 3');
});
