import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';
import { isUnlisted } from './watch-list.js';

export default job({
  name: 'screen',
  build: () =>
    read(jsonl(env('INPUT')))
      .filter((order) => isUnlisted(`${order.customer} ${order.note}`), {
        threads: Number(env('THREADS')) || undefined,
      })
      .transform((order) => order.id)
      .write(jsonl(env('OUTPUT'))),
});
