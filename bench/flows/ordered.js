import { env, job, read } from 'millrace';
import { csv } from 'millrace/channels';
import { columns } from './load.js';

const payments = (variable) => read(csv(env(variable), { columns }));

const FLOWS = {
  sort: () => payments('INPUT').sort('amount'),
  join: () =>
    payments('INPUT')
      .join(payments('OTHER'), { on: 'id' })
      .transform(({ left, right }) => ({ id: left.id, left: left.amount, right: right.amount })),
  match: () =>
    payments('INPUT')
      .match(payments('OTHER'), { on: env('KEY'), within: { amount: '0.02', booked_on: '2d' } })
      .transform(({ status, left, right }) => ({ status, left: left?.id ?? null, right: right?.id ?? null })),
};

export default job({ name: 'ordered', build: () => FLOWS[env('PATTERN')]().write(csv(env('OUTPUT'))) });
