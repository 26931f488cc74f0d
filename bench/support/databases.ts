import { isInstalled, type ServerKind } from '../../scripts/servers/recipes.ts';
import { Server } from '../../scripts/servers/server.ts';
import { type Finished, MissingProgram, program, timeProcess } from './programs.ts';

/** A throwaway server that has the table `payments`. */
export interface Database {
  url: string;
  /** With the driver's fastest way to send a batch of inserts. */
  jdbcUrl: string;
  /** Runs statements in the server's own client, which prints rows with tabs between their cells. */
  client(...statements: string[]): Promise<Finished>;
  /** Loads a CSV file by the client's bulk command. */
  copyFrom(path: string): Promise<Finished>;
  checkpoint(): Promise<unknown>;
}

const TABLE = `CREATE TABLE payments (
  id bigint PRIMARY KEY, booked_on date, account text, amount numeric(12, 2), quantity integer, memo text)`;

async function postgres({ url, port }: Server): Promise<Database> {
  const psql = program('psql', 'postgresql-client');
  const options = ['--no-psqlrc', '--quiet', '--tuples-only', '--no-align', '--field-separator=\t'];
  const client: Database['client'] = (...statements) =>
    timeProcess(psql, [...options, ...statements.map((statement) => `--command=${statement}`), url], {
      PGCLIENTENCODING: 'UTF8',
    });
  await client(TABLE);
  return {
    url,
    jdbcUrl: `jdbc:postgresql://127.0.0.1:${port}/postgres?user=postgres&reWriteBatchedInserts=true&reWriteBatchedInsertsSize=128`,
    client,
    copyFrom: (path) => client(`\\copy payments FROM '${path}' CSV HEADER`),
    checkpoint: () => client('CHECKPOINT'),
  };
}

async function mariadb({ port }: Server): Promise<Database> {
  const shell = program('mariadb', 'mariadb-client-core');
  const connection = ['--no-defaults', '--host=127.0.0.1', `--port=${port}`, '--user=root'];
  const options = [...connection, '--default-character-set=utf8mb4', '--local-infile', '--skip-column-names'];
  const client: Database['client'] = (...statements) =>
    timeProcess(shell, [...options, `--execute=${statements.join(';')}`, 'bench']);
  await timeProcess(shell, [...options, '--execute=CREATE DATABASE bench']);
  await client(TABLE);
  return {
    url: `mysql://root@127.0.0.1:${port}/bench`,
    jdbcUrl: `jdbc:mariadb://127.0.0.1:${port}/bench?user=root&useBulkStmts=true&useServerPrepStmts=true`,
    client,
    copyFrom: (path) =>
      client(`LOAD DATA LOCAL INFILE '${path}' INTO TABLE payments CHARACTER SET utf8mb4
        FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' ESCAPED BY '' IGNORE 1 LINES`),
    checkpoint: () => client('SET GLOBAL innodb_log_checkpoint_now = ON'),
  };
}

const DATABASES = { postgres, mariadb };

export function withDatabase(kind: keyof typeof DATABASES, use: (database: Database) => Promise<void>): Promise<void> {
  return withThrowaway(kind, async (server) => use(await DATABASES[kind](server)));
}

export async function withThrowaway(kind: ServerKind, use: (server: Server) => Promise<void>): Promise<void> {
  if (!isInstalled(kind)) throw new MissingProgram(`it needs a ${kind} server. Run scripts/install-servers`);
  const server = await Server.start(kind);
  await use(server).finally(() => server.remove());
}
