import { job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { stallIf } from './_before-kill.js';

const columns = { id: 'integer', booked_on: 'date', amount: 'decimal', memo: 'text?' };

export default job({
  name: 'load',
  build: () =>
    read(csv('payments.csv', { columns }), { chunk: 2 })
      .transform((payment) => stallIf(payment.id > 4).then(() => payment))
      .write(sql('sqlite:shop.db').table('payments')),
});
