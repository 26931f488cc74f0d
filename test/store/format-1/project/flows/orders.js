import { job, poll, results } from 'millrace';
import { sql } from 'millrace/channels';
import { stallIf } from './_before-kill.js';

export default job({
  name: 'orders',
  build: () =>
    poll(sql('sqlite:shop.db').table('orders', { incremental: { by: 'id' } }), { pageSize: 1 })
      .split((order) => order.items.split(' '))
      .queue('items')
      .transform((item) => stallIf(item.startsWith('slow')).then(() => item.toUpperCase()))
      .aggregate()
      .transform(({ original, parts }) => [original.id, ...parts])
      .write(results('orders')),
});
