import { FatalError, from, job, read, results } from 'millrace';
import { z } from 'zod';

// It has the name of a job in the seeded history. Each run makes two dead letters, or fails.
export default job({
  name: 'entries',
  params: z.object({ file: z.string(), region: z.string() }),
  build: ({ params }) =>
    read(from([1, -2, 3, -4, 5]), { skip: { limit: 2 } })
      .transform((amount) => {
        if (params.file.startsWith('broken')) throw new FatalError('the file is broken');
        if (amount < 0) throw new RangeError('the amount is negative');
        return amount;
      })
      .write(results('entries')),
});
