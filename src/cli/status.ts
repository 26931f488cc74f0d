import type { Command } from 'commander';
import { totalOf } from '../core/counts.ts';
import { formatDuration } from '../core/duration.ts';
import { type ExecutionStatus, listExecutions } from '../jobs/inspect.ts';
import { formatCount, formatTable, formatTime, print, printable } from './output.ts';
import { countOption, formatParams } from './params.ts';
import { storeOption, withExistingStore } from './store-option.ts';

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('list executions, newest first, with what their instances have committed')
    .argument('[job]', 'only those of this job')
    .addOption(storeOption('here'))
    .option('--limit <count>', 'how many to list', '20')
    .option('--json', 'print them as one JSON array')
    .action(status);
}

async function status(
  job: string | undefined,
  flags: { store?: string; limit: string; json?: boolean },
): Promise<void> {
  const limit = countOption(flags.limit, '--limit');
  const executions: ExecutionStatus[] = [];
  await withExistingStore(flags.store, async (store) => {
    for await (const execution of listExecutions(store, { job })) if (executions.push(execution) === limit) break;
  });
  if (flags.json) await print(JSON.stringify(executions));
  else if (executions.length === 0)
    await print(
      job === undefined ? 'No job has run on this store.' : `No job named ${printable(job)} has run on this store.`,
    );
  else await print(printable(formatExecutions(executions)));
}

function formatExecutions(executions: ExecutionStatus[]): string {
  const rows = executions.map(({ id, job, status: state, startedAt, endedAt, totals, params }) => {
    const end = state === 'running' ? new Date() : endedAt;
    const counts = [totals.read, totals.written, totalOf(totals.stages, 'held'), totals.deadLetters].map(formatCount);
    return [
      id,
      job,
      state,
      formatTime(startedAt),
      end ? formatDuration(end.getTime() - startedAt.getTime()) : '',
      ...counts,
      formatParams(params),
    ];
  });
  const errors = executions.flatMap(({ id, error }) => (error ? [`${id}: ${error.message}`] : []));
  const table = formatTable([
    ['EXECUTION', 'JOB', 'STATUS', 'STARTED', 'TOOK', 'READ', 'WRITTEN', 'HELD', 'DEAD', 'PARAMETERS'],
    ...rows,
  ]);
  return errors.length > 0 ? `${table}\n\n${errors.join('\n')}` : table;
}
