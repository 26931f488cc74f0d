// Jobs that wait for a slow service, and polling flows that are idle or busy.
import { setTimeout } from 'node:timers/promises';
import { env, job, poll, read, results } from 'millrace';
import { sql } from 'millrace/channels';
import PQueue from 'p-queue';

const LATENCY = 50;
const table = (name, options) => sql(env('DATABASE_URL')).table(name, options);

/** As a client's pool of connections is, it is one for the whole process. */
const pool = new PQueue({ concurrency: 16 });

/** Gives `size` new messages each second. */
const ticks = (size) => ({
  identity: 'ticks',
  async openReader(_context, last = 0) {
    let dueAt = performance.now();
    return {
      async read() {
        if (size === 0 || performance.now() < dueAt) return 'idle';
        dueAt += 1000;
        const values = Array.from({ length: size }, () => ({ id: ++last, text: 'x'.repeat(80) }));
        return { values, position: last };
      },
      close() {},
    };
  },
});

export const partitioned = job({
  name: 'partitioned',
  build: () =>
    read(table('numbers', { key: ['id'] }), { partitions: { count: 12, threads: 1 } })
      .transform((row) => setTimeout(LATENCY, row), { concurrency: 16 })
      .write(table('done')),
});

export const sharded = job({
  name: 'sharded',
  build: () =>
    poll(table('numbers', { incremental: { by: 'id' } }), { every: '100ms' })
      .queue('calls', { shards: { count: 31, by: 'id' }, consumers: 16 })
      .transform((row) => pool.add(() => setTimeout(LATENCY, row)))
      .write(table('done')),
});

export const ticking = (index, size) =>
  job({ name: `ticking-${index}`, build: () => poll(ticks(size), { every: '1s' }).write(results(`ticks-${index}`)) });

export const tickingShards = (count, size) =>
  job({
    name: 'ticking',
    build: () =>
      poll(ticks(size * count), { every: '1s' })
        .queue('ticks', { shards: { count, by: 'id' } })
        .write(results('ticks')),
  });
