import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Counts, shifted } from './counts.ts';
import type { Provider, ProviderOptions } from './server.ts';

const JITI = join(dirname(createRequire(import.meta.url).resolve('jiti/package.json')), 'lib/jiti-cli.mjs');

export interface ProviderProcess extends Omit<Provider, keyof Counts> {
  counts(): Promise<Counts>;
}

/** Starts a provider in a process of its own, so that the caller's work doesn't delay its count. */
export async function spawnProvider(options: ProviderOptions = {}): Promise<ProviderProcess> {
  const main = fileURLToPath(new URL('main.ts', import.meta.url));
  const child = fork(JITI, [main, JSON.stringify(options)], { execArgv: [] });
  const ended = new AbortController();
  child.on('exit', (code) => ended.abort(new Error(`the stand-in provider exited with ${code}`)));
  const answer = async <T>(): Promise<T> => (await once(child, 'message', { signal: ended.signal }))[0] as T;
  return {
    url: await answer<string>(),
    setLimit: (count) => void child.send(count),
    async counts() {
      child.send('counts');
      return shifted(await answer<Counts>(), -performance.timeOrigin);
    },
    close: () => void child.kill(),
  };
}
