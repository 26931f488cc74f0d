import { env, from, job, read } from 'millrace';
import { jsonl } from 'millrace/channels';
import { orderOf } from '../support/order-lines.js';

const ids = () => Array(Number(env('COUNT'))).keys();

export default job({
  name: 'totals',
  build: () =>
    (process.env.INPUT ? read(jsonl(env('INPUT'))) : read(from(ids)).transform(orderOf))
      .split((order) => order.lines)
      .filter((line) => line.quantity > 0)
      .transform((line) => line.quantity * line.cents)
      .aggregate({ reduce: (sum, amount) => sum + amount, initial: 0 })
      .transform(({ original, value }) => ({ id: original.id, cents: value }))
      .write(jsonl(env('OUTPUT'))),
});
