import { env, job, read } from 'millrace';
import { api, jsonl } from 'millrace/channels';

const paging = { items: (body) => body.data, paginate: { cursor: ({ body }) => body.next, param: 'cursor' } };

export default job({
  name: 'child-pages',
  build: () => {
    const provider = api({ baseUrl: env('API_URL'), rate: process.env.RATE });
    return read(provider.pages('/items', paging))
      .split(({ id }) => provider.pages('/items/:id/parts', { params: { id }, ...paging }), {
        concurrency: Number(env('CONCURRENCY')),
      })
      .write(jsonl(env('OUTPUT')));
  },
});
