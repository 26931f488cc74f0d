import type { VNode } from 'preact';
import type { Cancelled, Job } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';
import { capitalised, count, counted } from '../text/format.ts';
import { ActionButton } from '../ui/action-button.tsx';
import { Card } from '../ui/card.tsx';
import { Table } from '../ui/table.tsx';
import { Exact, Relative } from '../ui/time.tsx';

/** The runs that are owed but haven't started, and the schedule's next. */
export function Upcoming({ job }: { job: Job }): VNode {
  const owed = job.runs
    .filter(({ waitingFor, retryAt }) => waitingFor ?? retryAt)
    .map((run, index) => ({ ...run, index }));
  const unlisted = job.runCount - job.runs.length;
  return (
    <>
      {owed.length > 0 && (
        <Card
          title="Waiting to start"
          tools={
            <>
              {unlisted > 0 && <span class="muted">and {count(unlisted)} more</span>}
              {owed.some(({ cause }) => cause === 'launch' || cause === 'backfill') && <CancelButton job={job.name} />}
            </>
          }
        >
          <Table
            rows={owed}
            keyOf={({ index }) => String(index)}
            columns={[
              {
                title: 'Run',
                kind: 'name',
                cell: ({ cause, scheduledAt }) => (scheduledAt ? <Exact time={scheduledAt} /> : capitalised(cause)),
              },
              {
                title: 'Why',
                kind: 'long',
                cell: ({ error, waitingFor }) => <span class="clamped">{waitingFor ?? error?.message}</span>,
              },
              { title: 'Failures', kind: 'number', cell: ({ failures }) => failures > 0 && count(failures) },
              { title: 'Next try', kind: 'number', cell: ({ retryAt }) => retryAt && <Relative time={retryAt} /> },
            ]}
          />
        </Card>
      )}
      {job.nextRuns.length > 0 && (
        <Card
          title="Next runs"
          tools={
            <span class="muted">
              {job.state === 'paused' ? 'None starts while the job is paused' : 'In your time zone'}
            </span>
          }
        >
          <dl class="facts padded">
            {job.nextRuns.map((time) => (
              <div key={time}>
                <dt>
                  <Relative time={time} />
                </dt>
                <dd>
                  <Exact time={time} />
                </dd>
              </div>
            ))}
          </dl>
        </Card>
      )}
    </>
  );
}

function CancelButton({ job }: { job: string }): VNode {
  return (
    <ActionButton
      label="Drop launches"
      kind="danger"
      confirm={{
        question: `Drop the waiting launches of ${job}?`,
        consequence: 'Its launches and backfills that are not running will not be run. Its schedule goes on.',
      }}
      act={async () =>
        `Dropped ${counted((await send<Cancelled>(addressOf(['jobs', job, 'cancel']))).cancelled, 'run')}.`
      }
    />
  );
}
