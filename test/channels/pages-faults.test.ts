import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { launch } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { folder, query } from '../support/folder.ts';
import { Answer, pagedApi } from '../support/paged-api.ts';

const OUTAGE = Number(process.env.MILLRACE_TEST_OUTAGE_SECONDS ?? 1.5) * 1000;
const [COUNT, SIZE, KILLS] = [3000, 30, 5];

const byCursor = "paginate: { cursor: ({ body }) => body.next, param: 'from' }";

test.for([
  ['a cursor', 'read', `{ items, ${byCursor} }`, '{ chunk: 47 }'],
  ['an offset', 'read', "{ items, paginate: { offset: 'from' } }", '{ chunk: 47 }'],
  ['a sync', 'poll', `{ items, ${byCursor}, incremental: { by: 'updated', param: 'since' } }`, '{ pageSize: 47 }'],
])(
  'with %s, each record is stored once through errors, dropped connections, an outage and kills',
  { timeout: 120_000 + OUTAGE },
  async ([, verb, options, sizing]) => {
    const rolls = fc.sample(fc.noBias(fc.nat(99)), { seed: 3, numRuns: 1000 });
    const faults = { errors: 0, drops: 0, outage: 0 };
    let downUntil = 0;
    let kill = { from: Infinity, now: () => {} };
    const { url, calls } = await pagedApi(async ({ from = 0 }, { request }) => {
      const roll = rolls[calls.length % rolls.length]!;
      if (from >= COUNT / 2 && from < COUNT) downUntil ||= Date.now() + OUTAGE;
      if (Date.now() < downUntil) return (faults.outage++, new Answer(503));
      if (roll < 5) return (faults.errors++, new Answer(500));
      if (roll < 8) return (faults.drops++, request.socket.destroy(), {});
      // The process can't get past this page, so each kill finds work in flight.
      if (from >= kill.from && from < kill.from + SIZE) await setTimeout(roll * 2).then(kill.now);
      const data = range(Math.max(0, Math.min(SIZE, COUNT - from)), +from).map((id) => ({ id, updated: 1.7e9 + id }));
      return { data, next: +from + SIZE < COUNT ? +from + SIZE : null };
    });
    const { path, write } = folder();
    write(
      'flow.js',
      `import { job, ${verb} } from 'millrace';
      import { api, sql } from 'millrace/channels';
      const items = (body) => body.data;
      export default job({
        name: 'orders',
        build: () => ${verb}(api({ baseUrl: '${url}', rate: '200/s' }).pages('/orders', ${options}), ${sizing})
          .write(sql('sqlite:out.db').table('orders', { create: true })),
      });`,
    );
    const start = () => launch(['run', 'flow.js', ...(verb === 'poll' ? ['--drain'] : [])], { cwd: path() });
    for (const [index, jitter] of fc.sample(fc.noBias(fc.nat(300)), { seed: 5, numRuns: KILLS }).entries()) {
      const { child, ended } = start();
      kill = { from: 200 + index * 550 + jitter, now: () => void child.kill('SIGKILL') };
      expect(await ended).toMatchObject({ signal: 'SIGKILL' });
    }
    kill.from = Infinity;
    expect(await start().ended).toMatchObject({ code: 0 });
    expect(query(path('out.db'), 'SELECT id FROM orders').flat()).toEqual(range(COUNT, 0));
    expect(Math.min(...Object.values(faults))).toBeGreaterThan(0);
  },
);
