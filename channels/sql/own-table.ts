import { FatalError } from 'millrace';
import { messageOf } from 'millrace/kit';
import type { Database } from './database.ts';
import { raw } from './statement.ts';

/** Creates a table unless it is there. One who may not is shown the statement, to hand to someone who may. */
export async function ensureTable(
  database: Database,
  name: string,
  definitions: string,
  purpose: string,
): Promise<void> {
  // Even with IF NOT EXISTS, a server asks for the right to create.
  if (await database.describe(name)) return;
  const table = String(database.nameOf(name).sql);
  const create = `CREATE TABLE ${table} (${definitions})`;
  try {
    await database.use((session) => session.run([raw(create)]));
  } catch (error) {
    if (!(error instanceof FatalError)) throw error;
    // Another job may have been creating it too.
    if (await database.describe(name)) return;
    throw new FatalError(
      `${messageOf(error)}. Millrace needs the table ${name}, ${purpose}. Have someone who may run:\n` +
        `  ${create};\n  GRANT SELECT, INSERT, UPDATE, DELETE ON ${table} TO <the job's user>;\nThen run the job again`,
    );
  }
}
