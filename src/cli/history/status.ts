import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import {
  type ExecutionFilter,
  type ExecutionStatus,
  getExecution,
  latestExecutions,
  listExecutions,
  STATUSES,
} from '../../jobs/history/executions.ts';
import { listWorkers } from '../../service/workers.ts';
import { print, printable } from '../output.ts';
import { countOption, parseParams, timeOption } from '../params.ts';
import { withExistingStore } from '../store-option.ts';
import { formatDetail, formatExecutions } from './status-text.ts';
import type { StoreFlags } from './target.ts';
import { formatWorkers } from './workers-text.ts';

interface StatusFlags extends StoreFlags {
  status?: string;
  since?: string;
  until?: string;
  instance?: string;
  latest?: boolean;
  workers?: boolean;
  limit: string;
  after?: string;
}

export async function status(first: string | undefined, rest: string[], flags: StatusFlags): Promise<void> {
  const [job, pairs] = first?.includes('=') ? [undefined, [first, ...rest]] : [first, rest];
  const limit = countOption(flags.limit, '--limit');
  const conditions = {
    params: pairs.length > 0 ? parseParams(pairs) : undefined,
    status: flags.status?.split(',').map((each) => option.oneOf(...STATUSES)(each.trim(), '--status')),
    since: timeOption(flags.since, '--since'),
    until: timeOption(flags.until, '--until'),
    instance: option.optional(option.name)(flags.instance, '--instance'),
    after: flags.after,
  };
  const isFiltered = Object.values(conditions).some((condition) => condition !== undefined);
  if (flags.latest && isFiltered) throw new RefusedError('--latest takes no filter but the name of a job');
  const isPlain = !isFiltered && !flags.latest && job === undefined;
  if (flags.workers && !isPlain) throw new RefusedError('--workers takes no job and no filter');
  option.optional(option.name)(job, 'the job');

  await withExistingStore(flags.store, async (store) => {
    const workers = flags.workers || (isPlain && !flags.json) ? await listWorkers(store) : [];
    if (flags.workers && flags.json) return print(JSON.stringify(workers));
    if (workers.length > 0) await print(printable(formatWorkers(workers)) + (flags.workers ? '' : '\n'));
    else if (flags.workers) await print('No worker is serving this store.');
    if (flags.workers) return;
    const detail = job === undefined ? undefined : await getExecution(store, job);
    if (detail) return print(flags.json ? JSON.stringify(detail) : printable(formatDetail(detail)));
    const found = flags.latest
      ? await latestExecutions(store, job === undefined ? undefined : [job])
      : await firstExecutions(store, { job, ...conditions }, limit + 1);
    const executions = flags.latest ? found : found.slice(0, limit);
    if (flags.json) return print(JSON.stringify(executions));
    if (executions.length === 0) return print(isFiltered ? 'No execution matches.' : nothingOf(job));
    await print(printable(formatExecutions(executions)));
    if (found.length > executions.length) await print(`\nFor more, add: --after ${executions.at(-1)!.id}`);
  });
}

async function firstExecutions(store: Store, filter: ExecutionFilter, count: number): Promise<ExecutionStatus[]> {
  const executions: ExecutionStatus[] = [];
  for await (const execution of listExecutions(store, filter)) if (executions.push(execution) === count) break;
  return executions;
}

function nothingOf(name: string | undefined): string {
  return name === undefined ? 'This store has no executions.' : `This store has no execution or job named ${name}.`;
}
