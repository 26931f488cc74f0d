import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

export default job({
  name: 'queue',
  build: () =>
    read(jsonl(env('INPUT')))
      .queue('orders', { consumers: 200 })
      .transform(async (order) => order.id)
      .write(jsonl(env('OUTPUT'))),
});
