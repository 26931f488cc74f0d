// The first part of each order reaches the aggregate at once, and the second only when all groups are open.
import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

export default job({
  name: 'open-groups',
  build: () =>
    read(jsonl(env('INPUT')))
      .split((order) => [0, order.id])
      .delay((part) => (part === 0 ? 0 : new Date(Number(env('DUE')))))
      .aggregate()
      .transform(({ parts }) => parts[1])
      .write(jsonl(env('OUTPUT'))),
});
