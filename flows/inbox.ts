// A service that loads each CSV file of orders that comes to a folder, and then moves it to done/ or failed/ in there:
//   mkdir -p inbox && DATABASE_URL=sqlite:orders.db millrace run flows/inbox.ts folder=inbox
// A file's header names order_id, ordered_on, customer and amount.
import { env, job, poll } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { z } from 'zod';

export default job({
  name: 'inbox',
  params: z.object({
    folder: z.string().min(1).default('inbox'),
    stableFor: z.string().default('5s'), // how long a file must have stopped growing
  }),
  nonIdentifying: ['stableFor'],
  build: ({ params }) => {
    const files = csv(`${params.folder}/*.csv`, {
      columns: { order_id: 'text', ordered_on: 'date', customer: 'text', amount: 'decimal' },
      ready: { stableFor: params.stableFor },
      moveTo: { done: 'done', failed: 'failed' },
    });
    return poll(files)
      .transform(({ order_id, ordered_on, customer, amount }, { headers: { file, line } }) => ({
        order_id,
        ordered_on,
        customer,
        amount,
        file,
        line,
      }))
      .write(sql(env('DATABASE_URL')).table('orders', { create: true }));
  },
});
