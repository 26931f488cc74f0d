import { env, job, poll, results } from 'millrace';
import { sql } from 'millrace/channels';

export default job({
  name: 'orders-feed',
  build: () =>
    poll(sql(`sqlite:${env('FOLDER')}/orders.db`).table('orders', { incremental: { by: 'id' } })).write(
      results('orders'),
    ),
});
