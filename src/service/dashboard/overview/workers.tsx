import type { VNode } from 'preact';
import type { WorkerList } from '../../http/api-types.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { count } from '../text/format.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { Table } from '../ui/table.tsx';
import { Relative } from '../ui/time.tsx';

type Worker = WorkerList['items'][number];

const JOBS_SHOWN = 8;

/** Who has what. A service that is one plain process has nothing to tell. */
export function Workers(): VNode | null {
  const workers = useLive<WorkerList>(addressOf(['workers']), 3000).data?.items ?? [];
  if (workers.length < 2 && !workers[0]?.labels.length) return null;
  return (
    <Card title="Workers">
      <Paged items={workers} size={10} name="workers">
        {(rows) => (
          <Table
            rows={rows}
            keyOf={({ id }) => id}
            columns={[
              {
                title: 'Worker',
                kind: 'name',
                cell: ({ name, isDraining }) => (
                  <>
                    {name} {isDraining && <Badge text="Draining" tone="warn" />}
                  </>
                ),
              },
              { title: 'Labels', kind: 'short', cell: ({ labels }) => labels.join(', ') || '–' },
              { title: 'Has', kind: 'long', cell: (worker) => <Lanes worker={worker} /> },
              { title: 'Lanes', kind: 'number', cell: ({ lanes }) => count(lanes.length) },
              { title: 'Joined', kind: 'short', cell: ({ joinedAt }) => <Relative time={joinedAt} /> },
            ]}
          />
        )}
      </Paged>
    </Card>
  );
}

function Lanes({ worker: { lanes, leaves } }: { worker: Worker }): VNode {
  const jobs = [...new Set(lanes.map(({ job }) => job))];
  return (
    <>
      {jobs.length === 0 && <div class="muted">Nothing</div>}
      {jobs.slice(0, JOBS_SHOWN).map((job) => (
        <div key={job}>
          <a href={linkTo(['jobs', job])}>{job}</a>{' '}
          <span class="muted">
            {lanes.flatMap((lane) => (lane.job === job ? `${lane.kind} ${lane.name ?? ''}`.trim() : [])).join(', ')}
          </span>
        </div>
      ))}
      {jobs.length > JOBS_SHOWN && <div class="muted">and {count(jobs.length - JOBS_SHOWN)} more jobs</div>}
      {leaves.map(({ job, reason }) => (
        <div key={job} class="toned" data-tone="warn">
          Leaves {job} to others: {reason}
        </div>
      ))}
    </>
  );
}
