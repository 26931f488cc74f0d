import { from, job, read, results } from 'millrace';

export default job({
  name: 'tick',
  schedule: { every: '2s', missed: 'all' },
  build: ({ scheduledAt }) => read(from([scheduledAt.getTime()])).write(results('ticks', { max: 100 })),
});
