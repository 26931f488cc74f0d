import { from, job, read, results } from 'millrace';

export default job({
  name: 'nightly',
  schedule: '0 2 * * *',
  build: ({ scheduledAt }) => read(from([scheduledAt])).write(results('nights')),
});
