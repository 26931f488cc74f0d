import { env, job, read } from 'millrace';
import { csv, jsonl, sql } from 'millrace/channels';
import { columns } from './load.js';
import { isUnlisted } from './watch-list.js';

const partitions = Number(env('PARTITIONS')) || undefined;
const output = env('OUTPUT');

export default job({
  name: 'partitions',
  build() {
    const payments = read(csv(env('INPUT'), { columns }), { partitions });
    const screened =
      env('NAMES') === '0' ? payments : payments.filter(({ account, memo }) => isUnlisted(`${account} ${memo}`));
    return screened.write(
      output.startsWith('sqlite:') ? sql(output).table('payments', { create: true }) : jsonl(output),
    );
  },
});
