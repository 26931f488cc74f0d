// The work of bench/flows/queue.js, set up as BullMQ's guide advises for throughput: jobs added in bulk, a high
// concurrency for asynchronous work, and finished jobs removed.
import { readFileSync, writeFileSync } from 'node:fs';
import { Queue, Worker } from 'bullmq';

const connection = { host: '127.0.0.1', port: Number(process.env.PORT) };
const lines = readFileSync(process.env.INPUT, 'utf8').trimEnd().split('\n');

const ids = [];
const queue = new Queue('orders', { connection });
const worker = new Worker('orders', async ({ data }) => data.id, { connection, concurrency: 200 });
const done = new Promise((resolve) => worker.on('completed', (_job, id) => ids.push(id) === lines.length && resolve()));

for (let start = 0; start < lines.length; start += 1000) {
  await queue.addBulk(
    lines
      .slice(start, start + 1000)
      .map((line) => ({ name: 'order', data: JSON.parse(line), opts: { removeOnComplete: true } })),
  );
}
await done;
writeFileSync(process.env.OUTPUT, `${ids.join('\n')}\n`);
process.exit(0);
