import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';

const columns = {
  id: 'integer',
  booked_on: 'date',
  account: 'text',
  amount: 'decimal',
  quantity: 'integer',
  memo: 'text',
};

export default job({
  name: 'load',
  build: () => read(csv(env('INPUT'), { columns })).write(sql(env('DATABASE_URL')).table('payments', { create: true })),
});
