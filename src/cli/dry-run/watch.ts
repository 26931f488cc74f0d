import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { dirname, relative, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { exitCodeOf } from '../exit-codes.ts';
import { printable } from '../output.ts';
import { Changes } from './changes.ts';
import type { Dependencies } from './watched-files.ts';

const LOOK_EVERY = 100;

/** How long a run has to end by itself. It may be saving a rotated refresh token, or be caught in a loop. */
const PATIENCE = 5000;

/** Repeats this command whenever its files change. Each run is a new process, so that nothing of the last one is left. */
export async function watch(module: string): Promise<never> {
  const changes = new Changes();
  let child: ChildProcess | undefined;
  let isLeaving = false;
  process.on('exit', () => child?.kill('SIGKILL'));
  for (const signal of ['SIGINT', 'SIGTERM'] as const)
    process.on(signal, () => {
      const leave = (): never => process.exit(exitCodeOf('stopped', signal));
      if (isLeaving) leave();
      isLeaving = true;
      void dismiss(child).then(leave);
    });

  for (;;) {
    const startedAt = Date.now();
    changes.add(resolve(module), startedAt);
    /** Only until the next run, since the folder may hold files that have nothing to do with the job. */
    const guesses = new Changes();
    const args = process.argv.slice(2).map((arg) => (arg === '--watch' ? '--watched' : arg));
    const run = (child = fork(process.argv[1]!, args));
    run.on('message', ({ paths, isPartial }: Dependencies) => {
      for (const path of paths) changes.add(path, startedAt);
      // The import that is missing may yet be made there.
      if (isPartial) guesses.add(dirname(resolve(module)), Infinity);
    });
    let changed: string | undefined;
    run.on('exit', () => changed !== undefined || isLeaving || say('Watching for changes. Ctrl-C ends it.'));

    while ((changed = changes.take() ?? guesses.take()) === undefined) await setTimeout(LOOK_EVERY);
    await dismiss(run);
    // A save may take several writes, so it waits for the last.
    do await setTimeout(LOOK_EVERY);
    while (changes.take() !== undefined);
    say(`\n${relative('.', changed) || 'the folder'} has changed.`);
  }
}

async function dismiss(run: ChildProcess | undefined): Promise<void> {
  if (!run || run.exitCode !== null || run.signalCode !== null) return;
  const ended = once(run, 'exit');
  if (run.connected) run.disconnect();
  await Promise.race([ended, setTimeout(PATIENCE)]);
  run.kill('SIGKILL');
  await ended;
}

function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}
