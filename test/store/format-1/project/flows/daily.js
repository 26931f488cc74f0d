import { from, job, read, results } from 'millrace';

export default job({
  name: 'daily',
  schedule: { cron: '0 6 * * *', end: '2025-01-04' },
  build: ({ scheduledAt }) => read(from([scheduledAt.toISOString()])).write(results('daily')),
});
