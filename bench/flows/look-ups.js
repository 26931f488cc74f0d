import { env, job, read } from 'millrace';
import { api, jsonl } from 'millrace/channels';

export default job({
  name: env('JOB', 'look-ups'),
  build: () => {
    const provider = api({ baseUrl: env('API_URL'), rate: process.env.RATE });
    return read(jsonl(env('INPUT')))
      .queue('ids', { consumers: Number(env('CONCURRENCY')) })
      .transform(({ id }) => provider.get(`/items/${id}`))
      .write(jsonl(env('OUTPUT')));
  },
});
