import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { freePort } from '../../scripts/servers/free-port.ts';
import { findProgram } from '../../scripts/servers/programs.ts';

export class MissingProgram extends Error {}

export interface Finished {
  seconds: number;
  stdout: string;
  /** Peak resident memory. */
  megabytes: number;
  /** Printed after the figures. */
  note?: string;
}

export function projectFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** The path of an installed program. */
export function program(name: string, debianPackage = name): string {
  const path = findProgram(name);
  if (!path) throw new MissingProgram(`it needs ${name}. On Debian: apt-get install ${debianPackage}`);
  return path;
}

/** Times a whole process, from its start to its exit. */
export async function timeProcess(
  command: string,
  args: string[],
  env: Record<string, string> = {},
): Promise<Finished> {
  // GNU time measures the memory, because the peak of a direct child would start at the size of this process.
  const time = program('time');
  const startedAt = performance.now();
  const child = spawn(time, ['--format', '\\npeak-kb %M', command, ...args], { env: { ...process.env, ...env } });
  let stdout = '';
  let stderr = '';
  child.stdout.on('data', (data: Buffer) => (stdout += data.toString()));
  child.stderr.on('data', (data: Buffer) => (stderr += data.toString()));
  const [code] = (await once(child, 'close')) as [number | null];
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
  const peak = /^peak-kb (\d+)$/m.exec(stderr)![1];
  return {
    seconds: (performance.now() - startedAt) / 1000,
    stdout,
    megabytes: (Number(peak) * 1024) / 1e6,
  };
}

export function timeNode(args: string[], env?: Record<string, string>): Promise<Finished> {
  return timeProcess(process.execPath, args, env);
}

/** Runs a flow module through the command line, with default settings and a store in the folder. */
export function timeFlow(
  module: string,
  folder: string,
  env: Record<string, string>,
  ...flags: string[]
): Promise<Finished> {
  return timeNode([...flowArguments(module, folder), ...flags], env);
}

export function flowArguments(module: string, folder: string): string[] {
  return [projectFile('dist/cli.js'), 'run', projectFile(module), '--store', join(folder, 'store.db'), '--json'];
}

/** Runs bench/flows/load.js as `timeFlow` would, but through the library. */
export function timeLibraryLoad(folder: string, env: Record<string, string>): Promise<Finished> {
  return timeNode([projectFile('bench/flows/load-by-library.js')], {
    ...env,
    MILLRACE_STORE: join(folder, 'store.db'),
  });
}

/** Runs a server on a free loopback port for the length of `use`. */
export async function withServer<T>(
  command: string,
  argsFor: (port: number) => string[],
  use: (port: number) => Promise<T>,
): Promise<T> {
  const port = await freePort();
  const server = spawn(command, argsFor(port), { stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(server, 'exit');
  try {
    for (let tries = 0; !(await isListening(port)); tries++) {
      if (tries === 100) throw new Error(`${command} did not start`);
      await setTimeout(50);
    }
    return await use(port);
  } finally {
    server.kill();
    await exited;
  }
}

function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
