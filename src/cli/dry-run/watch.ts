import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { dirname, relative, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { exitCodeOf } from '../exit-codes.ts';
import { printable } from '../output.ts';
import { Changes } from './changes.ts';
import type { Dependencies } from './watched-files.ts';

const LOOK_EVERY = 100;

/** Repeats this command whenever its files change. Each run is a new process, so that nothing of the last one is left. */
export async function watch(module: string): Promise<never> {
  const changes = new Changes();
  let child: ChildProcess | undefined;
  process.on('exit', () => child?.kill('SIGKILL'));
  for (const signal of ['SIGINT', 'SIGTERM'] as const)
    process.on(signal, () => process.exit(exitCodeOf('stopped', signal)));

  for (;;) {
    const startedAt = Date.now();
    changes.add(resolve(module), startedAt);
    /** Only until the next run, since the folder may hold files that have nothing to do with the job. */
    const guesses = new Changes();
    const args = process.argv.slice(2).map((arg) => (arg === '--watch' ? '--watched' : arg));
    const run = (child = fork(process.argv[1]!, args));
    const ended = once(run, 'close');
    run.on('message', ({ paths, isPartial }: Dependencies) => {
      for (const path of paths) changes.add(path, startedAt);
      // The import that is missing may yet be made there.
      if (isPartial) guesses.add(dirname(resolve(module)), Infinity);
    });
    run.on('close', () => run.killed || say('Watching for changes. Ctrl-C ends it.'));

    let changed: string | undefined;
    while ((changed = changes.take() ?? guesses.take()) === undefined) await setTimeout(LOOK_EVERY);
    // A dry run has nothing to finish. A save may take several writes, so it waits for the last.
    run.kill('SIGKILL');
    await ended;
    do await setTimeout(LOOK_EVERY);
    while (changes.take() !== undefined);
    say(`\n${relative('.', changed) || 'the folder'} has changed.`);
  }
}

function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}
