import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Where `scripts/install-servers` puts what Debian doesn't have. */
const INSTALLED = join(process.env.MILLRACE_SERVERS || join(homedir(), '.cache/millrace/servers'), 'bin');

const UNPACKED_SSHD = '/opt/millrace-sshd';

const POSTGRES_VERSIONS = '/usr/lib/postgresql';

/** The path of a program, if it is installed. Debian keeps servers off a user's PATH. */
export function findProgram(name: string): string | undefined {
  const versions = existsSync(POSTGRES_VERSIONS) ? readdirSync(POSTGRES_VERSIONS) : [];
  const folders = [
    INSTALLED,
    UNPACKED_SSHD,
    ...versions.toSorted((a, b) => Number(b) - Number(a)).map((version) => join(POSTGRES_VERSIONS, version, 'bin')),
    ...(process.env.PATH ?? '').split(delimiter),
    '/usr/sbin',
  ];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}
