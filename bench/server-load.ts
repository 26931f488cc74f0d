import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import { compete, type Contender, type Target } from './support/contest.ts';
import { type Database, withDatabase } from './support/databases.ts';
import { timeDlt } from './support/dlt.ts';
import { checkQuery, writePayments } from './support/payments.ts';
import { timeFlow, timeLibraryLoad } from './support/programs.ts';
import { timeSpringBatch } from './support/spring-batch.ts';

interface Loaders {
  client: Contender;
  springBatch(chunk: number, ...jvmOptions: string[]): Contender;
  dlt: Contender;
  commandLine(chunk?: number): Contender;
  library: Contender;
}

/** Each run has a new store, which the last run's marker would disagree with. */
const FORGET = 'DELETE FROM millrace_markers';

function loaders(base: string, database: Database, count: number): Loaders {
  const input = join(base, 'payments.csv');
  const expected = writePayments(input, count);
  const envOf = (chunk?: number): Record<string, string> => ({
    INPUT: input,
    DATABASE_URL: database.url,
    CHUNK: String(chunk ?? ''),
  });

  function checked(load: Contender, ...cleanUp: string[]): Contender {
    return async (folder) => {
      const finished = await load(folder);
      const { stdout } = await database.client(checkQuery());
      deepStrictEqual(stdout.split('\t').map(Number), expected);
      await database.client('TRUNCATE payments', ...cleanUp);
      await database.checkpoint();
      return finished;
    };
  }

  return {
    client: checked(() => database.copyFrom(input)),
    springBatch: (chunk, ...jvmOptions) =>
      checked(() => timeSpringBatch(base, database, { name: 'load', file: input, chunk, jvmOptions })),
    dlt: checked(() => timeDlt(base, database, input)),
    commandLine: (chunk) => checked((folder) => timeFlow('bench/flows/load.js', folder, envOf(chunk)), FORGET),
    library: checked((folder) => timeLibraryLoad(folder, envOf()), FORGET),
  };
}

export function benchPostgres(base: string): Promise<void> {
  return withDatabase('postgres', (database) => {
    const load = loaders(base, database, 1e6);
    const contenders = {
      'psql \\copy': load.client,
      'Spring Batch, 1,000 a commit': load.springBatch(1000),
      dlt: load.dlt,
      'Millrace, 1,000 a commit': load.commandLine(1000),
      'Millrace, command line': load.commandLine(),
      'Millrace, library': load.library,
    };
    const targets: Target[] = [
      ['Millrace, 1,000 a commit', 3, 'Spring Batch, 1,000 a commit'],
      ['Millrace, command line', 2, 'dlt'],
      ['Millrace, command line', 0.75, 'psql \\copy'],
    ];
    return compete(base, { title: 'A million CSV rows into PostgreSQL', count: 1e6, rounds: 5, contenders, targets });
  });
}

export function benchMariadb(base: string): Promise<void> {
  return withDatabase('mariadb', (database) => {
    const load = loaders(base, database, 1e6);
    const contenders = {
      'LOAD DATA': load.client,
      'Spring Batch, 1,000 a commit': load.springBatch(1000),
      'Spring Batch, 10,000 a commit': load.springBatch(10_000),
      'Millrace, 1,000 a commit': load.commandLine(1000),
      'Millrace, command line': load.commandLine(),
    };
    const targets: Target[] = [
      ['Millrace, 1,000 a commit', 2, 'Spring Batch, 1,000 a commit'],
      ['Millrace, command line', 2, 'Spring Batch, 10,000 a commit'],
    ];
    return compete(base, { title: 'A million CSV rows into MariaDB', count: 1e6, rounds: 5, contenders, targets });
  });
}

export function benchSmallPostgres(base: string): Promise<void> {
  return withDatabase('postgres', (database) => {
    const load = loaders(base, database, 5);
    const contenders = {
      'Spring Batch': load.springBatch(1000),
      // Without its optimising compiler the JVM starts sooner, but a long job is slower.
      'Spring Batch, C1 only': load.springBatch(1000, '-XX:TieredStopAtLevel=1'),
      dlt: load.dlt,
      'Millrace, command line': load.commandLine(),
      'Millrace, library': load.library,
    };
    const targets: Target[] = [
      ['Millrace, command line', 4, 'Spring Batch'],
      ['Millrace, command line', 4, 'Spring Batch, C1 only'],
    ];
    return compete(base, { title: 'Five CSV rows into PostgreSQL', count: 5, rounds: 9, contenders, targets });
  });
}
