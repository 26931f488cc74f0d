import { dirname } from 'node:path';
import { RefusedError } from '../../core/errors.ts';
import type { Store } from '../../core/store.ts';
import type { DeadLetterFilter } from '../../jobs/dead-letters/filter.ts';
import type { Job } from '../../jobs/job.ts';
import { loadJob } from '../../jobs/load-job.ts';
import { openStore } from '../../store/open-store.ts';
import { exitAfter } from '../exit-codes.ts';
import { keepStdoutClear } from '../output.ts';
import { isModulePath, timeOption } from '../params.ts';

export interface Flags {
  store?: string;
  json?: boolean;
}

export interface FilterFlags extends Flags, Omit<DeadLetterFilter, 'job' | 'ids' | 'since' | 'until'> {
  since?: string;
  until?: string;
}

export interface Selection {
  store: Store;
  filter: DeadLetterFilter;
  /** Set if a module was named. */
  job: Job | undefined;
}

const ID = /^\d[a-z\d]{14}[a-f\d]{6}$/;

/** Runs a command on the letters that its arguments name, and exits. */
export function withSelection(
  targets: readonly string[],
  flags: FilterFlags,
  use: (selection: Selection) => Promise<void>,
): Promise<never> {
  keepStdoutClear();
  return exitAfter(flags, async () => {
    const ids = targets.filter((target) => ID.test(target));
    const [named, other] = targets.filter((target) => !ID.test(target));
    if (other !== undefined)
      throw new RefusedError(
        `name one job or module, and any ids of letters, but '${named}' and '${other}' are both no ids`,
      );
    const job = named !== undefined && isModulePath(named) ? await loadJob(named) : undefined;
    const { instance, step, partition, stage, error, status, search } = flags;
    const filter = {
      instance,
      step,
      partition,
      stage,
      error,
      status,
      search,
      job: job?.name ?? named,
      ids: ids.length > 0 ? ids : undefined,
      since: timeOption(flags.since, '--since'),
      until: timeOption(flags.until, '--until'),
    };
    const store = await openStore(flags.store, { create: false, near: job ? dirname(named!) : '.' });
    await use({ store, filter, job }).finally(() => store.close());
  });
}

/** A command that changes letters must not take all of them because an argument was left out. */
export function refuseUnnamed(filter: DeadLetterFilter, all: boolean | undefined): void {
  if (!all && Object.values(filter).every((value) => value === undefined))
    throw new RefusedError('name the letters by id, job or filter, or pass --all');
}
