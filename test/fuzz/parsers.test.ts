import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import { build, type Plugin } from 'esbuild';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { root } from '../support/folder.ts';
import { TARGETS } from './targets/index.ts';

/** `MILLRACE_TEST_SEED` and `MILLRACE_TEST_INPUTS` make a longer search. */
const seed = Number(process.env.MILLRACE_TEST_SEED ?? 10);
const runs = Number(process.env.MILLRACE_TEST_INPUTS ?? 100);

/** For one input, which takes milliseconds unless a parser's work grows with the square of its length. */
const GIVE_UP_AFTER = 30_000;
const HEAP_MB = 512;

let folder: string;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), 'millrace-fuzz-'));
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'), 'junction');
  const built: Plugin = {
    name: 'the built package',
    setup: (bundler) =>
      bundler.onResolve({ filter: /^millrace/ }, ({ path }) => ({
        path: pathToFileURL(join(root, `dist/${path.split('/')[1] ?? 'index'}.js`)).href,
        external: true,
      })),
  };
  await build({
    entryPoints: [join(root, 'test/fuzz/search.ts')],
    outfile: join(folder, 'search.mjs'),
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins: [built],
  });
  return () => rmSync(folder, { recursive: true });
}, 60_000);

/** Gives what went wrong, if anything did. */
function search(name: string) {
  const worker = new Worker(join(folder, 'search.mjs'), {
    workerData: { name, seed, runs },
    resourceLimits: { maxOldGenerationSizeMb: HEAP_MB },
  });
  onTestFinished(() => worker.terminate().then(() => {}));
  return new Promise<{ inputs: number; fault?: string }>((resolve) => {
    let [inputs, last, watch] = [0, '', undefined as NodeJS.Timeout | undefined];
    const end = (fault?: string) => (clearTimeout(watch), resolve({ inputs, fault }));
    worker.on('message', (input) => {
      [inputs, last] = [inputs + 1, input];
      watch = watch?.refresh() ?? setTimeout(() => end(`it doesn't end for ${last}`), GIVE_UP_AFTER);
    });
    worker.on('error', ({ message, cause }: Error) =>
      end(`${message}\n${inspect(cause).slice(0, 1000)}\nThe last input was ${last}`),
    );
    worker.on('exit', () => end());
  });
}

test.each(Object.keys(TARGETS))(
  '%s: each input gives the right value or an error of our own, in bounded time and memory',
  async (name) => {
    // A time that is read in the machine's zone is then wrong.
    vi.stubEnv('TZ', 'Asia/Kathmandu');
    const { inputs, fault } = await search(name);
    expect(fault).toBeUndefined();
    expect(inputs).toBeGreaterThan(5 * runs);
  },
  0,
);
