import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export class MissingProgram extends Error {}

export interface Finished {
  seconds: number;
  stdout: string;
  /** Peak resident memory, for a Node process. */
  megabytes: number | undefined;
}

export function projectFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** The path of an installed program. Its Debian package has the same name. */
export function program(name: string): string {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  const path = folders.map((folder) => join(folder, name)).find((candidate) => existsSync(candidate));
  if (!path) throw new MissingProgram(`it needs ${name}. On Debian: apt-get install ${name}`);
  return path;
}

/** Times a whole process, from its start to its exit. */
export async function timeProcess(
  command: string,
  args: string[],
  env: Record<string, string> = {},
): Promise<Finished> {
  const startedAt = performance.now();
  const child = spawn(command, args, { env: { ...process.env, ...env } });
  let stdout = '';
  let stderr = '';
  child.stdout.on('data', (data: Buffer) => (stdout += data.toString()));
  child.stderr.on('data', (data: Buffer) => (stderr += data.toString()));
  const [code] = (await once(child, 'close')) as [number | null];
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${stderr}`);
  const peak = /^peak-kb (\d+)$/m.exec(stderr)?.[1];
  return {
    seconds: (performance.now() - startedAt) / 1000,
    stdout,
    megabytes: peak ? (Number(peak) * 1024) / 1e6 : undefined,
  };
}

export function timeNode(args: string[], env?: Record<string, string>): Promise<Finished> {
  return timeProcess(process.execPath, ['--require', projectFile('bench/support/report-peak.cjs'), ...args], env);
}

/** Runs a flow module through the command line, with default settings and a store in the folder. */
export function timeFlow(
  module: string,
  folder: string,
  env: Record<string, string>,
  ...flags: string[]
): Promise<Finished> {
  return timeNode(
    [projectFile('dist/cli.js'), 'run', projectFile(module), '--store', join(folder, 'store.db'), '--json', ...flags],
    env,
  );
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

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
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
