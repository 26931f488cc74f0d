import { dirname } from 'node:path';
import { createInterface } from 'node:readline/promises';
import type { Store } from '../../core/store.ts';
import type { Job } from '../../jobs/job.ts';
import { loadJob } from '../../jobs/load-job.ts';
import type { RepairOptions } from '../../jobs/repair/repair-options.ts';
import { openStore } from '../../store/open-store.ts';
import { openDisplay } from '../display.ts';
import { EXIT, exitAfter } from '../exit-codes.ts';
import { keepStdoutClear, print, printable } from '../output.ts';
import { isModulePath, parseParams } from '../params.ts';

export interface RepairFlags {
  store?: string;
  results?: string;
  yes?: boolean;
  json?: boolean;
}

export interface Repair<Plan> {
  perform(store: Store, job: Job | string, options: RepairOptions<Plan>): Promise<Plan & { done: boolean }>;
  /** What it is about to do, and then what it has done. */
  announce(plan: Plan): string;
  conclude(plan: Plan): string;
  /** Whether it has a use for a store that isn't there yet. */
  mayCreateStore?: boolean;
}

/** Runs a command that changes a job's state: it says what it will do, and does it only if the user agrees. */
export function repair<Plan>(target: string, pairs: string[], flags: RepairFlags, steps: Repair<Plan>): Promise<never> {
  keepStdoutClear();
  return exitAfter(flags, async () => {
    const params = pairs.length > 0 ? parseParams(pairs) : undefined;
    const isModule = isModulePath(target);
    const job = isModule ? await loadJob(target) : target;
    const create = isModule && (steps.mayCreateStore ?? false);
    const store = await openStore(flags.store, {
      near: isModule ? dirname(target) : '.',
      create,
      results: flags.results,
    });
    const canAsk = process.stdin.isTTY && process.stderr.isTTY;
    async function confirm(plan: Plan): Promise<boolean> {
      process.stderr.write(`${printable(steps.announce(plan))}\n`);
      return flags.yes ?? (canAsk ? ask() : false);
    }
    const { log } = await openDisplay();
    const result = await steps.perform(store, job, { params, confirm, log }).finally(() => store.close());
    if (flags.json) await print(JSON.stringify({ status: result.done ? 'done' : 'unconfirmed', ...result }));
    else if (result.done) await print(printable(steps.conclude(result)));
    if (result.done) return;
    process.stderr.write(
      `Nothing was changed.${canAsk ? '' : ' There is no terminal to ask at, so pass --yes to go ahead.'}\n`,
    );
    process.exitCode = EXIT.refused;
  });
}

/** Ctrl-C and Ctrl-D are a no. */
function ask(): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise<boolean>((resolve) => {
    terminal.once('close', () => resolve(false));
    terminal.question('Go ahead? [y/N] ').then(
      (answer) => resolve(/^y(?:es)?$/i.test(answer.trim())),
      () => resolve(false),
    );
  }).finally(() => terminal.close());
}
