import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';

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
  try {
    const url = await new Promise<URL>((resolve, reject) => {
      const said: string[] = [];
      createInterface(child.stderr).on('line', (line) => {
        const found = /"url":"([^"]+)"/.exec(line)?.[1];
        if (found) resolve(new URL(found));
        said.push(line);
      });
      child.on('close', () => reject(new Error(`${args.join(' ')} did not start:\n${said.join('\n')}`)));
    });
    // It listens before it has loaded its modules.
    while ((await fetch(new URL('readyz', url))).status === 503) await setTimeout(20);
    const status = (): string => readFileSync(`/proc/${child.pid}/status`, 'utf8');
    return await use({
      url,
      pid: child.pid!,
      megabytes: () => (Number(/VmHWM:\s*(\d+)/.exec(status())![1]) * 1024) / 1e6,
    });
  } finally {
    child.kill();
    await exited;
  }
}
