import { job, poll, results } from 'millrace';
import { sql } from 'millrace/channels';
import { isBeforeKill } from './_before-kill.js';

function check(sale) {
  if (isBeforeKill && sale.id === 3) throw new Error('the till is unknown');
  return sale;
}

export default job({
  name: 'takings',
  build: () =>
    poll(sql('sqlite:shop.db').table('sales', { incremental: { by: 'id' } }))
      .transform(check)
      .aggregateBy('shop', { size: 3 })
      .transform(({ key, parts }) => [key, ...parts.map((sale) => sale.id)])
      .write(results('takings')),
});
