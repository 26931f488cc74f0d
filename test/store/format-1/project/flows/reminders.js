import { from, job, read, results } from 'millrace';

const reminders = [
  { after: '2d', invoice: 2n ** 60n, sent: new Date('2024-12-24T18:00:00.123Z') },
  { after: '1d', invoice: 7n, tags: new Set(['a']), seal: Buffer.from([0, 255]) },
];

export default job({
  name: 'reminders',
  build: () =>
    read(from(reminders))
      .delay((reminder) => reminder.after)
      .write(results('reminders')),
});
