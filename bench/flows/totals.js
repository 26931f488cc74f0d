import { env, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';

export default job({
  name: 'totals',
  build: () =>
    read(jsonl(env('INPUT')))
      .split((order) => order.lines)
      .filter((line) => line.quantity > 0)
      .transform((line) => line.quantity * line.cents)
      .aggregate({ reduce: (sum, amount) => sum + amount, initial: 0 })
      .transform(({ original, value }) => ({ id: original.id, cents: value }))
      .write(jsonl(env('OUTPUT'))),
});
