import { ok } from 'node:assert';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { compete, type Contender, type Target } from './support/contest.ts';
import { withDatabase } from './support/databases.ts';
import { writePayments } from './support/payments.ts';
import { type Finished, timeFlow } from './support/programs.ts';
import { timeSpringBatch } from './support/spring-batch.ts';

const COUNT = 1e6;

export function benchExport(base: string): Promise<void> {
  return withDatabase('postgres', async (database) => {
    const input = join(base, 'payments.csv');
    writePayments(input, COUNT);
    await database.copyFrom(input);
    // Otherwise the first reader would pay for marking the rows as committed, and another would meet autovacuum.
    await database.client('VACUUM ANALYZE payments');
    await database.checkpoint();
    const expected = sortedLines(input);

    function checked(write: (output: string, folder: string) => Promise<Finished>): Contender {
      return async (folder) => {
        const output = join(folder, 'exported.csv');
        const finished = await write(output, folder);
        ok(sortedLines(output) === expected, 'the output must have the lines that were loaded');
        return finished;
      };
    }

    const contenders = {
      'psql \\copy': checked((output) => database.client(`\\copy payments TO '${output}' CSV HEADER`)),
      'Spring Batch': checked((file) => timeSpringBatch(base, database, { name: 'export', file, chunk: 10_000 })),
      Millrace: checked((OUTPUT, folder) =>
        timeFlow('bench/flows/export.js', folder, { DATABASE_URL: database.url, OUTPUT }),
      ),
    };
    const targets: Target[] = [['Millrace', 2, 'Spring Batch']];
    const title = 'A million rows from PostgreSQL to CSV';
    await compete(base, { title, count: COUNT, rounds: 5, contenders, targets });
  });
}

function sortedLines(path: string): string {
  return readFileSync(path, 'utf8').split(/\r?\n/).toSorted().join('\n');
}
