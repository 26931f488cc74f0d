// Adds up what each customer has paid:
//   npx millrace run flows/totals.ts file=input/orders.csv
import { job, read } from 'millrace';
import { csv } from 'millrace/channels';
import { z } from 'zod';

export default job({
  name: 'totals',
  params: z.object({ file: z.string().default('input/orders.csv') }),
  identity: 'run', // A run that was cut short resumes. After one that completed, the next starts anew.
  build: ({ params }) =>
    read(csv(params.file, { columns: { customer: 'text', placed_on: 'date', cents: 'integer', paid: 'boolean' } }), {
      skip: { limit: 10 }, // So many bad rows may become dead letters. One more fails the job.
    })
      .filter((order) => order.paid)
      .aggregateBy('customer', { reduce: (cents, order) => cents + order.cents, initial: 0 })
      .transform(({ key, count, value }) => ({ customer: key, orders: count, cents: value }))
      .write(csv('output/totals.csv', { overwrite: true })),
});
