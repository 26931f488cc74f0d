import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { columns } from './load.js';

const isBroken = process.env.BROKEN === 'yes';

/** While it is broken, all payments fail: one in ten thousand with a TypeError, and the others with a RangeError. */
function check(payment) {
  if (!isBroken) return payment;
  throw payment.id % 10_000 === 0 ? new TypeError('no such account') : new RangeError('over the limit');
}

export default job({
  name: 'letters',
  build: () =>
    read(csv(env('INPUT'), { columns }), { skip: { limit: '100%' } })
      .transform(check)
      .write(sql(env('DATABASE_URL')).table('payments', { create: true })),
});
