import { type ChildProcess, execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from './free-port.ts';
import { findProgram } from './programs.ts';
import { type Recipe, RECIPES, type ServerKind } from './recipes.ts';

/** An emulated server needs most of this. */
const START_WITHIN = 180_000;

/** A throwaway server on a free loopback port, for tests and benchmarks. */
export class Server {
  readonly url: string;
  readonly port: number;
  readonly #recipe: Recipe;
  readonly folder = mkdtempSync(join(tmpdir(), 'millrace-server-'));
  readonly #user: { uid: number; gid: number } | undefined;
  #process: ChildProcess | undefined;

  private constructor(recipe: Recipe, port: number) {
    this.#recipe = recipe;
    this.port = port;
    this.url = recipe.url(port);
    const { user } = recipe;
    if (process.getuid?.() !== 0 || user === undefined) return;
    const idOf = (flag: string): number => Number(execFileSync('id', [flag, user]).toString());
    this.#user = { uid: idOf('-u'), gid: idOf('-g') };
    chownSync(this.folder, this.#user.uid, this.#user.gid);
  }

  static async start(kind: ServerKind | Recipe): Promise<Server> {
    const server = new Server(typeof kind === 'string' ? RECIPES[kind] : kind, await freePort());
    try {
      await server.#initialise();
      await server.restart();
      return server;
    } catch (error) {
      await server.remove();
      throw error;
    }
  }

  /** Ends it with no clean shutdown. Its data stays. */
  async crash(): Promise<void> {
    const child = this.#process;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    child.kill(this.#recipe.crash);
    await once(child, 'exit');
  }

  /** Crashes it if it runs, and starts it on the same port and data. */
  async restart(): Promise<void> {
    await this.crash();
    const { program } = this.#recipe;
    const child = spawn(...this.#command([program, ...this.#recipe.args(this.folder, this.port, await freePort())]));
    const crash = (): boolean => child.kill(this.#recipe.crash);
    process.once('exit', crash);
    child.once('exit', () => process.off('exit', crash));
    this.#process = child;
    let said = '';
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (data: Buffer) => (said = (said + data.toString()).slice(-2000)));

    for (const deadline = Date.now() + START_WITHIN; ; await setTimeout(50)) {
      try {
        return await this.#recipe.ping(this.port);
      } catch (cause) {
        if (child.exitCode !== null || child.signalCode !== null || Date.now() > deadline)
          throw new Error(`${program} did not start:\n${said}`, { cause });
      }
    }
  }

  async remove(): Promise<void> {
    await this.crash();
    rmSync(this.folder, { recursive: true, force: true });
  }

  async #initialise(): Promise<void> {
    const command = this.#recipe.initialise?.(this.folder);
    if (command) await promisify(execFile)(...this.#command(command));
  }

  #command([name, ...args]: string[]): [string, string[], { cwd: string; env: NodeJS.ProcessEnv }] {
    const path = findProgram(name!);
    if (!path) throw new Error(`${name} is not installed. Run scripts/install-servers`);
    // MySQL and MariaDB run as root only when told to.
    const asRoot = process.getuid?.() === 0 && args[0] === '--no-defaults' ? ['--user=root'] : [];
    return [
      path,
      [...args, ...asRoot],
      { cwd: this.folder, env: { ...process.env, ...this.#recipe.env }, ...this.#user },
    ];
  }
}
