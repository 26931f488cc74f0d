import type { VNode } from 'preact';
import type { Job } from '../../http/api-types.ts';
import { linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { EXECUTION_STATUSES, JOB_STATES, triggerOf } from '../text/statuses.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { Empty } from '../ui/empty.tsx';
import { ChoiceFilter, TextFilter } from '../ui/filters.tsx';
import { Paged } from '../ui/pager.tsx';
import { type Column, Table } from '../ui/table.tsx';
import { Relative } from '../ui/time.tsx';

const COLUMNS: Column<Job>[] = [
  { title: 'Job', kind: 'name', cell: ({ name }) => <a href={linkTo(['jobs', name])}>{name}</a> },
  { title: 'State', cell: ({ state }) => <Badge {...JOB_STATES[state]} /> },
  {
    title: 'When',
    kind: 'long',
    cell: (job) => <span class="muted">{(job.state === 'waiting' && job.reason) || triggerOf(job)}</span>,
  },
  {
    title: 'Next run',
    kind: 'short',
    cell: ({ nextRuns: [next], state }) => state !== 'paused' && next && <Relative time={next} />,
  },
  {
    title: 'Last execution',
    kind: 'short',
    cell: ({ lastExecution: last }) =>
      last && (
        <a class="toned" data-tone={EXECUTION_STATUSES[last.status].tone} href={linkTo(['executions', last.id])}>
          {last.endedAt ? EXECUTION_STATUSES[last.status].text : 'Started'}{' '}
          <Relative time={last.endedAt ?? last.startedAt} />
        </a>
      ),
  },
];

export function JobList({ jobs }: { jobs: Job[] }): VNode {
  const { name = '', state } = useSignal(route).query;
  const shown = jobs.filter(
    (job) => job.name.toLowerCase().includes(name.trim().toLowerCase()) && (!state || job.state === state),
  );
  const filters = (
    <>
      <TextFilter name="name" label="Find a job" />
      <ChoiceFilter name="state" label="State" all="Any state" options={JOB_STATES} />
    </>
  );
  return (
    <Card title="Jobs" tools={jobs.length > 0 && filters}>
      {jobs.length === 0 ? (
        <Empty title="No jobs are served">
          Give <code>millrace serve</code> a module that exports a job, or a folder of them.
        </Empty>
      ) : shown.length === 0 ? (
        <Empty title="No job matches" />
      ) : (
        <Paged items={shown} size={25}>
          {(rows) => <Table rows={rows} keyOf={(job) => job.name} columns={COLUMNS} />}
        </Paged>
      )}
    </Card>
  );
}
