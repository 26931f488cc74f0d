import { env, job, read } from 'millrace';
import { csv, mongo } from 'millrace/channels';
import { columns } from './load.js';

export default job({
  name: 'load',
  build: () =>
    read(csv(env('INPUT'), { columns })).write(mongo(env('DATABASE_URL')).collection('payments', { create: true })),
});
