import { env, job, poll, results } from 'millrace';
import { sql } from 'millrace/channels';

export const idle = (index) =>
  job({
    name: `idle-${index}`,
    build: () =>
      poll(sql(env('DATABASE_URL')).table(`orders_${index}`, { incremental: { by: 'id' } })).write(
        results(`orders-${index}`),
      ),
  });
