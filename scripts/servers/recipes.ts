import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { findProgram } from './programs.ts';

/** How to run a throwaway server, with its own default durability. */
export interface Recipe {
  program: string;
  /** The program and arguments that fill a new data folder. */
  initialise?(folder: string): string[];
  args(folder: string, port: number): string[];
  url(port: number): string;
  /** Rejects until the server takes writes. */
  ping(port: number): Promise<void>;
  /** The signal that ends it, and its child processes, at once. */
  crash: NodeJS.Signals;
}

const postgres: Recipe = {
  program: 'postgres',
  initialise: (folder) => ['initdb', '-D', folder, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '-N'],
  args: (folder, port) => ['-D', folder, '-h', '127.0.0.1', '-p', `${port}`, '-k', ''],
  url: (port) => `postgres://postgres@127.0.0.1:${port}/postgres`,
  async ping(port) {
    const client = new pg.Client(this.url(port));
    await client.connect();
    await client.end();
  },
  crash: 'SIGQUIT',
};

const mysqlData = (folder: string): string[] => ['--no-defaults', `--datadir=${join(folder, 'data')}`];

const mariadb: Recipe = {
  program: 'mariadbd',
  initialise: (folder) => [
    'mariadb-install-db',
    ...mysqlData(folder),
    '--auth-root-authentication-method=normal',
    '--skip-test-db',
  ],
  args: (folder, port) => [
    ...mysqlData(folder),
    '--bind-address=127.0.0.1',
    `--port=${port}`,
    `--socket=${join(folder, 'socket')}`,
    '--character-set-server=utf8mb4',
  ],
  url: (port) => `mysql://root@127.0.0.1:${port}/mysql`,
  async ping(port) {
    await (await createConnection(this.url(port))).end();
  },
  crash: 'SIGKILL',
};

const mysql: Recipe = {
  ...mariadb,
  program: 'mysqld',
  initialise: (folder) => ['mysqld', ...mysqlData(folder), '--initialize-insecure', '--innodb-use-native-aio=0'],
  args: (folder, port) => [...mariadb.args(folder, port), '--mysqlx=0', '--innodb-use-native-aio=0'],
};

async function withMongo(port: number, use: (client: MongoClient) => Promise<unknown>): Promise<void> {
  const client = new MongoClient(`mongodb://127.0.0.1:${port}`, {
    directConnection: true,
    serverSelectionTimeoutMS: 200,
  });
  await use(client).finally(() => client.close());
}

const standaloneMongo: Recipe = {
  program: 'mongod',
  args: (folder, port) => [
    `--dbpath=${folder}`,
    '--bind_ip=127.0.0.1',
    `--port=${port}`,
    '--nounixsocket',
    '--wiredTigerCacheSizeGB=1',
    '--setParameter=enableTestCommands=1',
    '--setParameter=diagnosticDataCollectionEnabled=false',
  ],
  url: (port) => `mongodb://127.0.0.1:${port}/test`,
  ping: (port) => withMongo(port, (client) => client.db().admin().ping()),
  crash: 'SIGKILL',
};

/** A replica set of one node. */
const mongodb: Recipe = {
  ...standaloneMongo,
  args: (folder, port) => [...standaloneMongo.args(folder, port), '--replSet=rs0'],
  ping: (port) =>
    withMongo(port, async (client) => {
      const admin = client.db().admin();
      const { setName, isWritablePrimary } = await admin.command({ hello: 1 });
      const members = [{ _id: 0, host: `127.0.0.1:${port}` }];
      if (!setName) await admin.command({ replSetInitiate: { _id: 'rs0', members } });
      if (!isWritablePrimary) throw new Error('it is not yet the primary');
    }),
};

export const RECIPES = { postgres, mariadb, mysql, mongodb, 'mongodb-standalone': standaloneMongo };

export type ServerKind = keyof typeof RECIPES;

export function isInstalled(kind: ServerKind): boolean {
  const path = findProgram(RECIPES[kind].program);
  // MariaDB also installs itself under MySQL's name.
  return path !== undefined && (kind !== 'mysql' || !realpathSync(path).includes('mariadb'));
}
