import { join } from 'node:path';
import { buildPeer } from './build-peer.ts';
import type { Database } from './databases.ts';
import { type Finished, program, timeProcess } from './programs.ts';

const PYTHON = 'venv/bin/python';

/** Times a program of bench/peers/dlt, with its working folder in `base`. */
export async function timeDltProgram(
  base: string,
  name: string,
  args: string[],
  env: Record<string, string>,
): Promise<Finished> {
  const folder = await buildPeer('dlt', async (copy) => {
    await timeProcess(program('python3', 'python3-venv'), ['-m', 'venv', join(copy, 'venv')]);
    await timeProcess(join(copy, PYTHON), ['-m', 'pip', 'install', '--quiet', '-r', join(copy, 'requirements.txt')]);
  });
  return timeProcess(join(folder, PYTHON), [join(folder, name), ...args], {
    ...env,
    RUNTIME__DLTHUB_TELEMETRY: 'false',
    DLT_DATA_DIR: join(base, 'dlt'),
  });
}

/** Times a load. Its working folder stays in `base`, so that it needn't restore its state in each run. */
export function timeDlt(base: string, database: Database, input: string): Promise<Finished> {
  const url = new URL(database.url.replace(/^postgres:/, 'postgresql:'));
  // dlt insists on a password, though the server asks for none.
  url.password = 'unused';
  return timeDltProgram(base, 'load.py', [input], { DESTINATION__POSTGRES__CREDENTIALS: url.href });
}
