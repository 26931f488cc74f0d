import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { loadJob } from 'millrace';
import { expect, test, vi } from 'vitest';
import { cli, jsonLines } from '../support/cli.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { range, testStore } from '../support/flows.ts';
import { folder, query, root } from '../support/folder.ts';
import { geocoded, geocoding } from '../support/geocode.ts';
import { killOften } from '../support/kills.ts';
import { serve } from '../support/server.ts';

const KILLS = 50;

const people = (count) => range(count).map((n) => [`First${n}`, `Läst, ${n}`]);
const asCsv = (rows) => rows.map(([first, last]) => `${first},"${last}"\n`).join('');

test('people.ts commits three rows at a time, and survives a crash at each step', async () => {
  const job = await loadJob(join(root, 'flows/people.ts'));
  const steps = await atEveryStep(async (step) => {
    const { path, write } = folder();
    vi.stubEnv('DATABASE_URL', `sqlite:${path('people.db')}`);
    const { crashes } = await runThroughCrashes(job, await testStore(), [step], {
      params: { file: write('in.csv', asCsv(people(8))) },
    });
    expect(query(path('people.db'), 'SELECT first_name, last_name FROM people')).toEqual(people(8));
    expect(query(path('people.db'), 'SELECT sequence FROM millrace_markers')).toEqual([[3]]);
    return crashes;
  });
  // Three chunks are prepared, the last is applied, and three more commits start and end the execution.
  expect(steps).toBeGreaterThanOrEqual(2 * (3 + 1 + 3));
});

test(`people.ts, streaming from a URL, is exact after ${KILLS} kills`, { timeout: 300_000 }, async () => {
  const { path, store } = folder();
  const rows = people(30_000);
  let isWhole = false;
  const url = await serve((_request, response) =>
    isWhole ? response.end(asCsv(rows)) : response.write(asCsv(rows.slice(0, -10))),
  );
  const args = ['run', 'flows/people.ts', `file=${url}/people.csv`, '--store', store];
  const env = { DATABASE_URL: `sqlite:${path('people.db')}` };
  await killOften(args, { env, kills: KILLS, longestLife: 120 });
  isWhole = true;
  const { code } = await cli(args, { env });
  expect(code).toBe(0);
  expect(query(path('people.db'), 'SELECT first_name, last_name FROM people')).toEqual(rows);
});

test(`geocode.ts is exact after ${KILLS} kills`, { timeout: 300_000 }, async () => {
  const { store } = folder();
  const env = await geocoding(6000);
  const args = ['run', 'flows/geocode.ts', '--store', store];
  await killOften(args, { env, kills: KILLS, longestLife: 400 });
  expect((await cli([...args, '--drain'], { env })).code).toBe(0);
  expect(jsonLines((await cli(['results', 'geocoded', '--store', store])).stdout)).toEqual(geocoded(6000));
});

test('geocode.ts has no provider unless it is given one', async () => {
  const { code, stderr } = await cli(['run', 'flows/geocode.ts', '--store', 'memory:'], {
    env: { DATABASE_URL: 'sqlite:none.db', GEOCODER_URL: '' },
  });
  expect([code, stderr]).toEqual([2, expect.stringContaining('GEOCODER_URL is not set')]);
});

test('the demo shows consumers rise and fall, and ends by itself', async () => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ['node_modules/jiti/lib/jiti-cli.mjs', 'scripts/demo.ts'],
    { cwd: root },
  );
  const consumers = [...stdout.matchAll(/#+ (\d+)$/gm)].map((match) => Number(match[1]));
  expect([consumers[0], Math.max(...consumers) >= 8, consumers.at(-1)]).toEqual([1, true, 1]);
  expect(stdout).toMatch(/290 customers geocoded in .* with 0 dead letters[^]*customer 3: /);
});
