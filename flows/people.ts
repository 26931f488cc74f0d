// Loads first and last names from a CSV file that has no header, three rows to a commit:
//   DATABASE_URL=sqlite:people.db millrace run flows/people.ts file=people.csv
import { env, job, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { z } from 'zod';

export default job({
  name: 'people',
  params: z.object({ file: z.string().min(1) }), // a path or a URL
  build: ({ params }) =>
    read(csv(params.file, { header: false, columns: { first_name: 'text', last_name: 'text' } }), { chunk: 3 }).write(
      sql(env('DATABASE_URL')).table('people', { create: true }),
    ),
});
