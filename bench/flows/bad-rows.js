import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { columns } from './load.js';

export default job({
  name: 'bad-rows',
  build: () =>
    read(csv(env('INPUT'), { columns }), { skip: { limit: '2%' } }).write(sql(env('DATABASE_URL')).table('payments')),
});
