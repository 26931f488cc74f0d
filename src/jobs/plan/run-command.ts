import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import type { Duplex, Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { encode } from '../../core/codec.ts';
import { FatalError, messageOf } from '../../core/errors.ts';
import { getValue, keys } from '../../core/keyspace.ts';
import { keepSecretsIn, redact } from '../../core/secrets.ts';
import { type Holder, isAlive, processOf } from '../../engine/holder.ts';
import type { CommandResult, CommandSettings } from './command-work.ts';
import type { StepContext } from './step-work.ts';

interface Command extends Omit<CommandSettings, 'args'> {
  program: string;
  args: string[];
}

/**
 * Descriptor 3 is a lifeline to this process. The shell waits there for leave to start, leaves a watcher that kills the
 * whole process group when the line closes, and then becomes the program. The arguments are never read as shell code.
 */
const TETHER = `read go <&3 || exit; ( (trap '' TERM; read end <&3; kill -s KILL 0) >/dev/null 2>&1 & ); exec "$@" 3<&-`;

/** There Node's children end with it by themselves. */
const IS_WINDOWS = process.platform === 'win32';

const LONGEST_TEXT = 8192;

/** How long to wait for the last output, which a daemon that the program has left behind may keep open. */
const LAST_OUTPUT = 1000;

/** Runs a program so that it ends with this process, and never while an earlier attempt's is still alive on this host. */
export async function runCommand(command: Command, context: StepContext): Promise<CommandResult> {
  const { program, okCodes } = command;
  const { store, outages, stopping, signal } = context.host;
  const key = `${keys.work(context.unit.instance)}process`;
  await endOrphan(await outages.outlast(() => getValue<Holder>(store.state, key), stopping), stopping);

  const child = await start(command, context);
  const lifeline = child.stdio[3] as Duplex | undefined;
  lifeline?.on('error', () => {});
  const [exited, closed] = [once(child, 'exit'), once(child, 'close')];
  const stdout = follow(child.stdout!, (line) => context.log.info({ stream: 'stdout' }, '%s', line));
  const stderr = follow(child.stderr!, (line) => context.log.info({ stream: 'stderr' }, '%s', line));
  const terminate = (): void => signalGroup(child.pid!, 'SIGTERM');
  const kill = (): void => signalGroup(child.pid!, 'SIGKILL');
  try {
    await context.commit([[key, encode(processOf(child.pid!))]]);
    stopping.throwIfAborted();
    stopping.addEventListener('abort', terminate);
    signal.addEventListener('abort', kill);
    lifeline?.write('\n');
    await exited;
  } finally {
    stopping.removeEventListener('abort', terminate);
    signal.removeEventListener('abort', kill);
    if (lifeline) lifeline.destroy();
    else child.kill('SIGKILL');
    await Promise.race([closed, setTimeout(LAST_OUTPUT, undefined, { ref: false })]);
    for (const stream of [child.stdout, child.stderr]) stream!.destroy();
  }

  // A program that is asked to stop may exit with 0 although it has not done its work.
  stopping.throwIfAborted();
  const { exitCode, signalCode } = child;
  if (exitCode !== null && okCodes.includes(exitCode)) return { exitCode, stdout: stdout() };
  const lastWords = stderr().split('\n').slice(-5).join('\n').slice(-1000);
  throw new FatalError(
    `${program} ${signalCode ? `was ended by ${signalCode}` : `exited with ${exitCode}`}${lastWords && `: ${lastWords}`}`,
  );
}

async function start(
  { program, args, cwd, env = {} }: Command,
  { idempotencyKey, attempt }: StepContext,
): Promise<ChildProcess> {
  if (cwd !== undefined && !statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw new FatalError(`${program} can't be started, because there is no folder ${cwd}`);
  keepSecretsIn(env);
  const options = {
    cwd,
    env: { ...process.env, MILLRACE_IDEMPOTENCY_KEY: idempotencyKey, MILLRACE_ATTEMPT: String(attempt), ...env },
  };
  try {
    const child = IS_WINDOWS
      ? spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] })
      : spawn('/bin/sh', ['-c', TETHER, 'millrace', program, ...args], {
          ...options,
          detached: true,
          stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
        });
    await once(child, 'spawn');
    return child;
  } catch (error) {
    throw new FatalError(`${program} can't be started: ${messageOf(error)}`);
  }
}

/** The watcher may have been killed too, or the process that started it may only have stalled. */
async function endOrphan(orphan: Holder | undefined, signal: AbortSignal): Promise<void> {
  // Without the time of its start, its pid may be another's by now.
  while (orphan?.started !== undefined && isAlive(orphan)) {
    signal.throwIfAborted();
    signalGroup(orphan.pid, 'SIGKILL');
    await setTimeout(10);
  }
}

function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(IS_WINDOWS ? pid : -pid, signal);
  } catch {
    // It has ended.
  }
}

/** Hands on each line, a very long one in pieces. Returns a function that gives the end of the text. */
function follow(stream: Readable, onLine: (line: string) => void): () => string {
  let tail = '';
  let unfinished = '';
  const emit = (line: string): unknown => line.trim() && onLine(line.trimEnd());
  stream.setEncoding('utf8').on('data', (text: string) => {
    // Twice as much is kept, so that the cut leaves no piece of a secret.
    tail = (tail + text).slice(-2 * LONGEST_TEXT);
    const lines = (unfinished + text).split('\n');
    unfinished = lines.at(-1)!.length > LONGEST_TEXT ? '' : lines.pop()!;
    lines.forEach(emit);
  });
  stream.on('end', () => emit(unfinished));
  return () => redact(tail).slice(-LONGEST_TEXT).trim();
}
