// One end of a shared queue. ROLE is 'job' or 'sender', which fill it, or 'reader', which takes COUNT messages.
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { env, job, openSender, poll, read, runJob, sharedQueue, startJob } from 'millrace';
import { jsonl } from 'millrace/channels';

const SENDS_AT_ONCE = 1000;

const orders = sharedQueue('orders');

const ROLES = {
  job: () => runJob(job({ name: 'writer', build: () => read(jsonl(env('INPUT'))).write(orders) })),

  async sender() {
    const sender = await openSender(orders);
    const lines = readFileSync(env('INPUT'), 'utf8').trimEnd().split('\n').values();
    async function sendRest() {
      for (const line of lines) await sender.send(JSON.parse(line), { wait: '1m' });
    }
    await Promise.all(Array.from({ length: SENDS_AT_ONCE }, sendRest));
    await sender.close();
  },

  async reader() {
    const build = () =>
      poll(orders, { every: '5ms', pageSize: 5000 })
        .transform((order) => order.id)
        .write(jsonl(env('OUTPUT')));
    const execution = startJob(job({ name: 'reader', build }));
    const giveUpAt = Date.now() + 300_000;
    while (execution.progress().written < Number(env('COUNT')) && Date.now() < giveUpAt) await setTimeout(10);
    execution.stop();
    await execution.finished;
  },
};

await ROLES[env('ROLE')]();
