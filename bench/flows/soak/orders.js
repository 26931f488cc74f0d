import { env, job, poll, results } from 'millrace';
import { api, sql } from 'millrace/channels';

export default job({
  name: 'orders',
  build: () => {
    const orders = sql(`sqlite:${env('FOLDER')}/shop.db`).table('orders', { incremental: { by: 'id' } });
    const takings = sql(`sqlite:${env('FOLDER')}/takings.db`).table('takings');
    const catalogue = api({ baseUrl: env('CATALOGUE_URL'), rate: '2000/s' });

    return poll(orders, { every: '250ms' })
      .dedupe('reference', { within: '1m' })
      .split((order) => JSON.parse(order.lines))
      .queue('lines', { consumers: { min: 1, max: 32 } })
      .transform((line) => {
        if (line.cents < 0) throw new RangeError('the price is negative');
        return line.cents ?? catalogue.get('/price', { query: { article: line.article } });
      })
      .aggregate()
      .transform(({ original: { id, shop }, parts }) => ({ id, shop, cents: parts.reduce((a, b) => a + b) }))
      .tap(results('priced', { max: 10_000 }))
      .aggregateBy('shop', { deadline: '10s', reduce: (cents, order) => cents + order.cents, initial: 0 })
      .transform(({ key, count, value }) => ({ shop: key, orders: count, cents: value }))
      .write(takings);
  },
});
