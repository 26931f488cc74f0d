import { totalOf } from '../../core/counts.ts';
import { formatDuration } from '../../core/duration.ts';
import type { StepStatus } from '../../jobs/execution-record.ts';
import { type ExecutionDetail, type ExecutionStatus, isLive } from '../../jobs/history/executions.ts';
import type { Intervention } from '../../jobs/history/interventions.ts';
import { counted, formatCount, formatTable, formatTime } from '../output.ts';
import { formatParams } from '../params.ts';

const COLUMNS = ['STATUS', 'STARTED', 'TOOK', 'READ', 'WRITTEN', 'HELD', 'DEAD'];
const LETTERS_SHOWN = 5;

function cellsOf({ status, startedAt, endedAt, totals }: ExecutionStatus | StepStatus): string[] {
  const end = isLive({ status }) ? new Date() : endedAt;
  return [
    status,
    formatTime(startedAt),
    end ? formatDuration(end.getTime() - startedAt.getTime()) : '',
    ...[totals.read, totals.written, totalOf(totals.stages, 'held'), totals.deadLetters].map(formatCount),
  ];
}

export function formatExecutions(executions: readonly ExecutionStatus[]): string {
  const table = formatTable([
    ['EXECUTION', 'JOB', ...COLUMNS, 'PARAMETERS'],
    ...executions.map((each) => [each.id, each.job, ...cellsOf(each), formatParams(each.params)]),
  ]);
  return paragraphs(table, executions.flatMap(({ id, error }) => (error ? `${id}: ${error.message}` : [])).join('\n'));
}

export function formatDetail(execution: ExecutionDetail): string {
  const { id, job, instance, params, module, scheduledAt, pausedAt, steps, error } = execution;
  const facts = Object.entries({
    execution: id,
    job,
    instance,
    parameters: formatParams(params),
    module,
    scheduled: scheduledAt && formatTime(scheduledAt),
    'paused at': pausedAt,
  }).flatMap(([name, value]) => (value ? [[name, value]] : []));
  // A job that is one flow has a step with no name, which only holds its partitions.
  const parts = steps.flatMap((step) => [...(step.name ? [step] : []), ...step.partitions]);
  const table = formatTable([
    ['', ...COLUMNS, ''],
    [job, ...cellsOf(execution), ''],
    ...parts.map((part) => [
      part.partition === undefined ? `  ${part.name}` : `    ${part.partition}`,
      ...cellsOf(part),
      part.description ?? '',
    ]),
  ]);
  const errors = parts.flatMap(({ name, partition, error: own }) =>
    own ? `${name || job}${partition === undefined ? '' : `/${partition}`}: ${own.message}` : [],
  );
  return paragraphs(
    formatTable(facts),
    table,
    errors.join('\n'),
    error ? [`error: ${error.message}`, ...(error.stack ? [error.stack] : [])].join('\n') : '',
    execution.interventions.length > 0
      ? ['Done to its dead letters:', ...execution.interventions.toReversed().flatMap(linesOf)].join('\n')
      : '',
    adviceOn(execution),
  );
}

function linesOf({ action, at, step, partition, count, letters, before, after, outcome }: Intervention): string[] {
  const { supplements = [], ...counts } = outcome ?? {};
  const results = Object.entries<number>(counts).flatMap(([name, each]) =>
    each > 0 ? `${formatCount(each)} ${name}` : [],
  );
  const facts = [
    counted(count, 'letter'),
    (step ?? partition) && `of ${[step, partition].filter(Boolean).join('/')}`,
    action === 'replay' && `(${outcome ? results.join(', ') : 'under way, or cut short'})`,
    supplements.length > 0 && `as ${supplements.join(', ')}`,
  ];
  return [
    `  ${formatTime(at)}  ${action}  ${facts.filter(Boolean).join(' ')}`,
    ...letters.slice(0, LETTERS_SHOWN).map(({ id, place }) => `    ${id}  ${place}`),
    ...(count > LETTERS_SHOWN ? [`    and ${formatCount(count - LETTERS_SHOWN)} more`] : []),
    ...(after === undefined
      ? []
      : [`    from: ${before}`, `    to:   ${after}`].map((line) => line.replaceAll('\n', '\\n'))),
  ];
}

function adviceOn({ id, status, withheld = [] }: ExecutionDetail): string {
  const logs = `Its log: millrace logs ${id}`;
  if (!['failed', 'stopped', 'interrupted'].includes(status)) return logs;
  return `${logs}\nTo go on: ${['millrace resume', id, ...withheld.map((name) => `${name}=VALUE`)].join(' ')}`;
}

function paragraphs(...texts: string[]): string {
  return texts.filter(Boolean).join('\n\n');
}
