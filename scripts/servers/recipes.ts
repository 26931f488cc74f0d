import { once } from 'node:events';
import { realpathSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { connect as connectAmqp } from 'amqplib';
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { findProgram } from './programs.ts';

/** How to run a throwaway server, with its own default durability. */
export interface Recipe {
  program: string;
  /** Whom root runs it as. */
  user?: string;
  env?: Record<string, string>;
  /** The program and arguments that fill a new data folder. */
  initialise?(folder: string): string[];
  /** `sparePort` is free too. */
  args(folder: string, port: number, sparePort: number): string[];
  url(port: number): string;
  /** Rejects until the server takes writes. */
  ping(port: number): Promise<void>;
  /** The signal that ends it, and its child processes, at once. */
  crash: NodeJS.Signals;
}

const postgres: Recipe = {
  program: 'postgres',
  user: 'nobody',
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

/** It pools by transaction. It has no database until `databases.ini` in its folder says so, and it is restarted. */
const pgbouncer: Recipe = {
  program: 'pgbouncer',
  args(folder, port) {
    const settings = ['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir =', 'auth_type = any'];
    const pooling = ['pool_mode = transaction', 'server_login_retry = 0.2', 'query_wait_timeout = 2'];
    writeFileSync(join(folder, 'databases.ini'), '', { flag: 'a' });
    writeFileSync(
      join(folder, 'pgbouncer.ini'),
      ['[pgbouncer]', ...settings, ...pooling, '%include databases.ini'].join('\n'),
    );
    return [...(process.getuid?.() === 0 ? ['--user=nobody'] : []), 'pgbouncer.ini'];
  },
  url: (port) => `postgres://postgres@127.0.0.1:${port}/postgres`,
  async ping(port) {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect').finally(() => socket.destroy());
  },
  crash: 'SIGKILL',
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
  args: (...place) => [...mariadb.args(...place), '--mysqlx=0', '--innodb-use-native-aio=0'],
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
  args: (...place) => [...standaloneMongo.args(...place), '--replSet=rs0'],
  ping: (port) =>
    withMongo(port, async (client) => {
      const admin = client.db().admin();
      const { setName, isWritablePrimary } = await admin.command({ hello: 1 });
      const members = [{ _id: 0, host: `127.0.0.1:${port}` }];
      if (!setName) await admin.command({ replSetInitiate: { _id: 'rs0', members } });
      if (!isWritablePrimary) throw new Error('it is not yet the primary');
    }),
};

const SFTP_USER = 'millrace-sftp';

/** It serves only SFTP, and only to its own user. The file `key` in its folder is both its key and the user's. */
const sftp: Recipe = {
  program: 'sshd',
  user: SFTP_USER,
  initialise: () => ['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', 'key'],
  args: (folder, port) => [
    '-De',
    '-f/dev/null',
    ...[
      `ListenAddress=127.0.0.1:${port}`,
      `HostKey=${join(folder, 'key')}`,
      `AuthorizedKeysFile=${join(folder, 'key.pub')}`,
      'AuthenticationMethods=publickey',
      'StrictModes=no',
      'PidFile=none',
      'Subsystem=sftp internal-sftp',
      'ForceCommand=internal-sftp',
      'DisableForwarding=yes',
    ].map((setting) => `-o${setting}`),
  ],
  url: (port) => `sftp://${process.getuid?.() === 0 ? SFTP_USER : userInfo().username}@127.0.0.1:${port}`,
  async ping(port) {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'data').finally(() => socket.destroy());
  },
  crash: 'SIGKILL',
};

export const S3_CREDENTIALS = { accessKeyId: 'throwaway-id', secretAccessKey: 'throwaway-secret' };

const s3: Recipe = {
  program: 'minio',
  env: {
    MINIO_ROOT_USER: S3_CREDENTIALS.accessKeyId,
    MINIO_ROOT_PASSWORD: S3_CREDENTIALS.secretAccessKey,
    MINIO_BROWSER: 'off',
    MINIO_UPDATE: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
  },
  args: (folder, port) => ['server', `--address=127.0.0.1:${port}`, '--certs-dir=certs', join(folder, 'data')],
  url: (port) => `http://127.0.0.1:${port}`,
  async ping(port) {
    if (!(await fetch(`${this.url(port)}/minio/health/cluster`)).ok) throw new Error('it takes no writes yet');
  },
  crash: 'SIGKILL',
};

const monitoring = {
  url: (port: number): string => `http://127.0.0.1:${port}`,
  async ping(port: number): Promise<void> {
    if (!(await fetch(`${this.url(port)}/-/ready`)).ok) throw new Error('it is not ready yet');
  },
  crash: 'SIGKILL',
} as const;

/** It scrapes nothing until `prometheus.yml` in its folder says so, and it is restarted. */
const prometheus: Recipe = {
  ...monitoring,
  program: 'prometheus',
  args(folder, port) {
    writeFileSync(join(folder, 'prometheus.yml'), '', { flag: 'a' });
    return [`--web.listen-address=127.0.0.1:${port}`, '--config.file=prometheus.yml', '--storage.tsdb.path=data'];
  },
};

const pushgateway: Recipe = {
  ...monitoring,
  program: 'prometheus-pushgateway',
  args: (_folder, port) => [`--web.listen-address=127.0.0.1:${port}`, '--persistence.file='],
};

const rabbitmq: Recipe = {
  program: 'rabbitmq-node',
  args: (_folder, port, sparePort) => [`${port}`, `${sparePort}`],
  url: (port) => `amqp://127.0.0.1:${port}`,
  async ping(port) {
    await (await connectAmqp(this.url(port))).on('error', () => {}).close();
  },
  crash: 'SIGKILL',
};

export const RECIPES = {
  postgres,
  pgbouncer,
  mariadb,
  mysql,
  mongodb,
  'mongodb-standalone': standaloneMongo,
  sftp,
  s3,
  prometheus,
  pushgateway,
  rabbitmq,
};

export type ServerKind = keyof typeof RECIPES;

export function isInstalled(kind: ServerKind): boolean {
  const path = findProgram(RECIPES[kind].program);
  // MariaDB also installs itself under MySQL's name.
  return path !== undefined && (kind !== 'mysql' || !realpathSync(path).includes('mariadb'));
}
