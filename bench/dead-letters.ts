import { strictEqual } from 'node:assert';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { countDeadLetters, getDeadLetter, openStore, pageOfDeadLetters, summarizeDeadLetters } from 'millrace';
import { writePayments } from './support/payments.ts';
import { type Finished, projectFile, timeFlow, timeNode } from './support/programs.ts';

const COUNT = Number(process.env.BENCH_LETTERS || 1e6);
const ROUNDS = 5;

/** Makes a million dead letters, times what the command line and the dashboard ask of them, and replays them all. */
export async function benchDeadLetters(base: string): Promise<void> {
  const env = { INPUT: join(base, 'payments.csv'), DATABASE_URL: `sqlite:${join(base, 'payments.db')}` };
  const path = join(base, 'store.db');
  const report = (name: string, { seconds, megabytes }: Finished): void =>
    console.log(`  ${name.padEnd(32)}${seconds.toFixed(2).padStart(8)} s  peak ${Math.round(megabytes)} MB`);
  const command = (...args: string[]): Promise<Finished> =>
    timeNode([projectFile('dist/cli.js'), 'dead-letters', ...args, '--store', path], env);
  writePayments(env.INPUT, COUNT);
  console.log(`\n${COUNT.toLocaleString('en')} dead letters in SQLite`);
  report('making them', await timeFlow('bench/flows/dead-letters.js', base, { ...env, BROKEN: 'yes' }));

  const store = await openStore(path);
  const { letters: rare } = await pageOfDeadLetters(store, { error: 'TypeError', limit: 1000 });
  const { id, job, failedAt } = rare.at(-2)!;
  const queries: Record<string, () => Promise<unknown>> = {
    'the first page': () => pageOfDeadLetters(store),
    'a late page': () => pageOfDeadLetters(store, { after: `${job}/${id}` }),
    'a page of a rare error': () => pageOfDeadLetters(store, { error: 'TypeError' }),
    'a page since a time': () => pageOfDeadLetters(store, { since: failedAt }),
    'a page of a search in vain': () => pageOfDeadLetters(store, { search: 'nowhere' }),
    'one by its id': () => getDeadLetter(store, id),
    'their count': async () => strictEqual(await countDeadLetters(store), COUNT),
    'their counts by kind': () => summarizeDeadLetters(store),
  };
  for (const [name, query] of Object.entries(queries)) {
    const times: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      const startedAt = performance.now();
      await query();
      times.push(performance.now() - startedAt);
    }
    console.log(
      `  ${name.padEnd(32)}${times
        .toSorted((a, b) => a - b)
        [ROUNDS >> 1]!.toFixed(1)
        .padStart(8)} ms`,
    );
  }
  await store.close();

  report('exporting them', await command('export', '--output', join(base, 'letters.csv')));
  const storeSize = (): string => `${Math.round(statSync(path).size / 1e6)} MB`;
  const sizeBefore = storeSize();
  const replay = await command('replay', job, '--json');
  strictEqual((JSON.parse(replay.stdout) as { replayed: number }).replayed, COUNT);
  report('replaying them', replay);
  console.log(`  the store had ${sizeBefore} before that, and has ${storeSize()} after`);
}
