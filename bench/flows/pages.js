import { env, job, read } from 'millrace';
import { api, jsonl } from 'millrace/channels';

const RULES = {
  cursor: { cursor: ({ body }) => body.next, param: 'cursor' },
  offset: { offset: 'offset', total: ({ body }) => body.total },
};

export default job({
  name: 'pages',
  build: () =>
    read(
      api({ baseUrl: env('API_URL'), rate: process.env.RATE }).pages('/items', {
        query: { limit: 100 },
        items: (body) => body.data,
        paginate: RULES[env('WORK')],
      }),
    ).write(jsonl(env('OUTPUT'))),
});
