import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeDay } from '../../scripts/day-end-input.ts';
import { describeStores } from '../support/stores.ts';
import { jsonLines, launch } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

function day(size, store?) {
  const { path } = folder();
  const planted = writeDay(path(), size).toSorted();
  const env = { MILLRACE_STORE: store ?? path('store.db') };
  const start = (...flags) => launch(['run', 'flows/day-end.ts', `folder=${path()}`, '--json', ...flags], { env });
  const run = async (...flags) => {
    const { code, stdout } = await start(...flags).ended;
    return { code, ...JSON.parse(stdout) };
  };
  const breaks = () => readFileSync(path('day-end/breaks.csv'), 'utf8').trimEnd().split('\n').slice(1).toSorted();
  return { path, planted, start, run, breaks };
}

describeStores((newStore) => {
  test('day-end.ts finds exactly the planted breaks, though killed in every step', { timeout: 300_000 }, async () => {
    const { path, planted, start, run, breaks } = day({ entries: 25_000, faults: 20 }, await newStore());
    const moments = Object.entries({
      'step check-totals': 60,
      'step clear': 1,
      'step load-statement': 60,
      'step load-ledger': 120,
      'step match': 100,
      'ing partition': 600,
      'branch outcome': 1,
      'step report': 15,
    });
    const shares = fc.sample(fc.noBias(fc.nat(100)), { seed: 7, numRuns: moments.length });
    for (const [index, [, longest]] of moments.entries()) {
      const { child, said, ended } = start();
      await Promise.race(moments.slice(index).map(([moment]) => said(moment)));
      await setTimeout((longest * shares[index]!) / 100);
      child.kill('SIGKILL');
      const { code, stdout } = await ended;
      expect(code ? stdout : 'no failure').toBe('no failure');
    }
    expect(await run()).toMatchObject({ code: 0 });
    expect(breaks()).toEqual(planted);
    expect(existsSync(path('day-end/closed'))).toBe(false);
    expect(await run()).toMatchObject({ code: 0, completedBefore: true });
  });

  test('of ten launches of day-end.ts at once, exactly one runs', { timeout: 300_000 }, async () => {
    const { planted, start, breaks } = day({ entries: 2000, faults: 2 }, await newStore());
    const ends = await Promise.all(range(10).map(() => start().ended));
    const fates = ends.map(({ code, stdout }) => {
      const [{ execution, completedBefore }] = jsonLines(stdout);
      return execution ? `ran ${code}` : code === (completedBefore ? 0 : 3) ? 'stood back' : stdout;
    });
    expect(fates.toSorted()).toEqual(['ran 0', ...range(9).map(() => 'stood back')]);
    expect(breaks()).toEqual(planted);
  });
});

test('day-end.ts loads nothing from a statement with wrong totals, and goes on with a corrected one', async () => {
  const { path, planted, run, breaks } = day({ entries: 100, faults: 1 });
  const statement = readFileSync(path('statement.csv'), 'utf8');
  writeFileSync(path('statement.csv'), statement.replace(/,(\d+\.\d\d)\n/, ',1$1\n'));
  expect(await run()).toMatchObject({
    code: 1,
    error: { message: expect.stringMatching(/^check-totals: .*statement.csv line \d+: the totals .* don't hold: sum/) },
  });
  expect(existsSync(path('day-end'))).toBe(false);
  writeFileSync(path('statement.csv'), statement);
  expect(await run()).toMatchObject({ code: 0 });
  expect(breaks()).toEqual(planted);
});

test('day-end.ts names the file that has changed, and as a new instance closes the mended day', async () => {
  const { path, run } = day({ entries: 100, faults: 1 });
  await run();
  writeFileSync(path('statement.csv'), `\n${readFileSync(path('statement.csv'), 'utf8')}`);
  expect(await run()).toMatchObject({
    code: 2,
    error: { message: expect.stringContaining(`, and ${path('statement.csv')} has changed since`) },
  });
  writeDay(path(), { entries: 100, faults: 0 });
  expect(await run('--new-instance')).toMatchObject({ code: 0 });
  expect(readdirSync(path('day-end')).toSorted()).toEqual(['closed', 'entries.db']);
});
