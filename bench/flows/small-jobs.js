// Runs a job for each file of a folder, some at a time, and prints how long those after the warm-up took.
import { env, job, openStore, read, runJob } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { destination, pino } from 'pino';
import { z } from 'zod';

const columns = { id: 'integer', booked_on: 'date', amount: 'decimal', memo: 'text' };

const keepOpen = process.env.KEEP_OPEN || undefined;

const entries = job({
  name: 'entries',
  params: z.object({ file: z.string() }),
  build: ({ params }) =>
    read(csv(params.file, { columns })).write(sql(env('DATABASE_URL'), { keepOpen }).table('entries')),
});

const [warmUp, jobs, atOnce] = ['WARM_UP', 'JOBS', 'AT_ONCE'].map((name) => Number(env(name)));
const input = env('INPUT');
const store = await openStore();
// As the peer's. The store keeps each job's lines all the same.
const log = pino({ level: 'warn' }, destination(2));

let next = 0;
async function work(end) {
  while (next < end) await runJob(entries, { store, log, params: { file: `${input}/${next++}.csv` } });
}
const runUpTo = (end) => Promise.all(Array.from({ length: atOnce }, () => work(end)));

await runUpTo(warmUp);
const startedAt = performance.now();
await runUpTo(warmUp + jobs);
console.log(JSON.stringify({ seconds: (performance.now() - startedAt) / 1000 }));
await store.close();
