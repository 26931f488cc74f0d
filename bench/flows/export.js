import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';

export default job({
  name: 'export',
  build: () => read(sql(env('DATABASE_URL')).table('payments')).write(csv(env('OUTPUT'))),
});
