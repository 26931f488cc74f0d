// Each message has its own due time, in no order, and none is due until all have been stored.
import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

export default job({
  name: 'delayed',
  build: () =>
    read(jsonl(env('INPUT')))
      .delay((order) => new Date(Number(env('DUE')) + ((order.id * 7919) % 10_000)))
      .transform((order) => order.id)
      .write(jsonl(env('OUTPUT'))),
});
