import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';

export const columns = {
  id: 'integer',
  booked_on: 'date',
  account: 'text',
  amount: 'decimal',
  quantity: 'integer',
  memo: 'text',
};

const chunk = process.env.CHUNK ? Number(process.env.CHUNK) : undefined;

export default job({
  name: 'load',
  build: () =>
    read(csv(env('INPUT'), { columns }), { chunk }).write(sql(env('DATABASE_URL')).table('payments', { create: true })),
});
