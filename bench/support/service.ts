import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';

const READY_WITHIN = 120_000;
const STOPS_WITHIN = 60_000;

export interface Serving {
  url: URL;
  pid: number;
  /** Its peak resident memory so far. */
  megabytes(): number;
}

/** Runs a Node program for the length of `use`. It must log a JSON line with its `url` on stderr, as `serve` does. */
export async function withService<T>(
  args: string[],
  env: Record<string, string>,
  use: (service: Serving) => Promise<T>,
): Promise<T> {
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  const said: string[] = [];
  const deadline = AbortSignal.timeout(READY_WITHIN);
  const failure = (what: string): Error => new Error(`${args.join(' ')} ${what}:\n${said.join('\n')}`);
  const late = (): Error => failure(`was not ready within ${READY_WITHIN / 1000} s`);
  try {
    const url = await new Promise<URL>((resolve, reject) => {
      createInterface(child.stderr).on('line', (line) => {
        const found = /"url":"([^"]+)"/.exec(line)?.[1];
        if (found) resolve(new URL(found));
        said.push(line);
      });
      child.on('close', () => reject(failure('did not start')));
      deadline.addEventListener('abort', () => reject(late()));
    });
    // It listens before it has loaded its modules.
    const ask = (): Promise<Response> =>
      fetch(new URL('readyz', url), { signal: deadline }).catch(() => {
        throw deadline.aborted ? late() : failure('did not answer');
      });
    while ((await ask()).status === 503) await setTimeout(20);
    const status = (): string => readFileSync(`/proc/${child.pid}/status`, 'utf8');
    return await use({
      url,
      pid: child.pid!,
      megabytes: () => (Number(/VmHWM:\s*(\d+)/.exec(status())![1]) * 1024) / 1e6,
    });
  } finally {
    child.kill();
    // One that hangs may not hear a request to stop either.
    const last = AbortSignal.timeout(STOPS_WITHIN);
    last.addEventListener('abort', () => child.kill('SIGKILL'));
    await exited;
  }
}
