import { join } from 'node:path';
import { buildPeer } from './build-peer.ts';
import type { Database } from './databases.ts';
import { type Finished, program, timeProcess } from './programs.ts';

const PYTHON = 'venv/bin/python';

/** Times bench/peers/dlt. Its working folder stays in `base`, so that it needn't restore its state in each run. */
export async function timeDlt(base: string, database: Database, input: string): Promise<Finished> {
  const folder = await buildPeer('dlt', async (copy) => {
    await timeProcess(program('python3', 'python3-venv'), ['-m', 'venv', join(copy, 'venv')]);
    await timeProcess(join(copy, PYTHON), ['-m', 'pip', 'install', '--quiet', '-r', join(copy, 'requirements.txt')]);
  });
  const url = new URL(database.url.replace(/^postgres:/, 'postgresql:'));
  // dlt insists on a password, though the server asks for none.
  url.password = 'unused';
  return timeProcess(join(folder, PYTHON), [join(folder, 'load.py'), input], {
    RUNTIME__DLTHUB_TELEMETRY: 'false',
    DESTINATION__POSTGRES__CREDENTIALS: url.href,
    DLT_DATA_DIR: join(base, 'dlt'),
  });
}
