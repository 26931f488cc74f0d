import type { ComponentChildren, VNode } from 'preact';
import type { Execution, ExecutionPage } from '../../http/api-types.ts';
import { addressOf, linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { useLive } from '../data/use-live.ts';
import { paramsText } from '../text/format.ts';
import { EXECUTION_STATUSES } from '../text/statuses.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { Empty } from '../ui/empty.tsx';
import { ChoiceFilter } from '../ui/filters.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { CursorPager } from '../ui/pager.tsx';
import { type Column, Table } from '../ui/table.tsx';
import { Exact } from '../ui/time.tsx';
import { FIGURES } from './columns.tsx';

interface Props {
  title: string;
  job: string | undefined;
  size: number;
  filters?: ComponentChildren;
}

/** Newest first, filtered by what the address says. */
export function ExecutionList({ title, job, size, filters }: Props): VNode {
  const { status, instance, after } = useSignal(route).query;
  const live = useLive<ExecutionPage>(
    addressOf(['executions'], { job, status, instance, after, limit: size }),
    after ? 10_000 : 2000,
  );
  const columns: Column<Execution>[] = [
    {
      title: 'Started',
      kind: 'name',
      cell: ({ id, startedAt }) => (
        <a class="when" href={linkTo(['executions', id])}>
          <Exact time={startedAt} />
        </a>
      ),
    },
    { title: 'Status', cell: (row) => <Badge {...EXECUTION_STATUSES[row.status]} /> },
    {
      title: filters ? 'Job' : 'Details',
      kind: 'long',
      cell: (row) => <Described execution={row} hasJob={Boolean(filters)} />,
    },
    ...FIGURES,
  ];
  const tools = (
    <>
      {filters}
      <ChoiceFilter name="status" label="Status" all="Any status" options={EXECUTION_STATUSES} />
    </>
  );
  return (
    <Card title={title} tools={tools}>
      <Loaded live={live}>
        {({ items, next }) =>
          items.length > 0 ? (
            <Table rows={items} keyOf={({ id }) => id} columns={columns} />
          ) : next ? (
            <Empty title="None on this page">Older executions may match.</Empty>
          ) : status || instance || after ? (
            <Empty title="No execution matches" />
          ) : (
            <Empty title="Nothing has run yet">
              Each attempt at a job will be listed here, with its counts and logs.
            </Empty>
          )
        }
      </Loaded>
      <CursorPager next={live.data?.next} />
    </Card>
  );
}

function Described({
  execution: { job, params, scheduledAt, error },
  hasJob,
}: {
  execution: Execution;
  hasJob: boolean;
}): VNode {
  return (
    <>
      <div class="clamped">
        {hasJob && <a href={linkTo(['jobs', job])}>{job}</a>}{' '}
        <span class="muted">
          {scheduledAt && (
            <>
              for <Exact time={scheduledAt} />{' '}
            </>
          )}
          {paramsText(params)}
        </span>
      </div>
      {error && (
        <div class="clamped toned" data-tone="bad">
          {error.message}
        </div>
      )}
    </>
  );
}
