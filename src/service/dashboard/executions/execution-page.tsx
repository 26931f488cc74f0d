import type { VNode } from 'preact';
import type { ExecutionDetail, Overview } from '../../http/api-types.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { LiveFlows } from '../live/live-flows.tsx';
import { count, paramsText } from '../text/format.ts';
import { EXECUTION_STATUSES, isUnderWay } from '../text/statuses.ts';
import { Facts } from '../ui/facts.tsx';
import { Heading } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Notice } from '../ui/notice.tsx';
import { ReportedError } from '../ui/reported-error.tsx';
import { Exact } from '../ui/time.tsx';
import { Took } from './columns.tsx';
import { ExecutionActions } from './execution-actions.tsx';
import { Interventions } from './interventions.tsx';
import { Logs, useLogs } from './logs.tsx';
import { StageCounts } from './stage-counts.tsx';
import { Timeline } from './timeline.tsx';

export function ExecutionPage({ id, overview }: { id: string; overview: Overview | undefined }): VNode {
  const live = useLive<ExecutionDetail>(addressOf(['executions', id]), (execution) =>
    isUnderWay(execution) ? 1000 : 10_000,
  );
  const logs = useLogs(id);
  return (
    <Loaded live={live}>
      {(execution) => (
        <>
          <Heading
            title={execution.job}
            status={EXECUTION_STATUSES[execution.status]}
            about={<About execution={execution} />}
          >
            <ExecutionActions execution={execution} job={overview?.jobs.find(({ name }) => name === execution.job)} />
          </Heading>
          {execution.error && <ReportedError title="Why it ended" error={execution.error} />}
          {execution.status === 'interrupted' && (
            <Notice tone="warn" title="Its process ended before it did">
              <p>What it had committed is kept, and the next attempt goes on from there.</p>
            </Notice>
          )}
          {execution.pausedAt && (
            <Notice tone="warn" title={`It has paused at ${execution.pausedAt}, as its plan says`}>
              <p>Resume it to go on from there.</p>
            </Notice>
          )}
          <Totals execution={execution} />
          {execution.steps.length > 0 && <Timeline execution={execution} />}
          {isUnderWay(execution) && <LiveFlows execution={id} />}
          <Interventions execution={execution} />
          <Logs live={logs} steps={execution.steps} />
          <StageCounts execution={execution} />
        </>
      )}
    </Loaded>
  );
}

function About({ execution: { id, job, instance, startedAt, scheduledAt } }: { execution: ExecutionDetail }): VNode {
  return (
    <>
      Execution <code>{id}</code> of <a href={linkTo(['jobs', job])}>{job}</a> · started <Exact time={startedAt} />
      {scheduledAt && (
        <>
          {' '}
          · scheduled for <Exact time={scheduledAt} />
        </>
      )}
      {' · '}
      <a href={linkTo(['executions'], { job, instance })}>all attempts</a>
    </>
  );
}

function Totals({ execution }: { execution: ExecutionDetail }): VNode {
  const { job, instance, totals, params } = execution;
  return (
    <section class="card padded heading" aria-label="Totals">
      <Facts
        large
        of={{
          Read: count(totals.read),
          Written: count(totals.written),
          Filtered: count(totals.filtered),
          'Dead letters':
            totals.deadLetters > 0 ? (
              <a href={linkTo(['dead-letters'], { job, instance })}>{count(totals.deadLetters)}</a>
            ) : (
              '0'
            ),
          Time: <Took of={execution} />,
        }}
      />
      <Facts of={{ Parameters: paramsText(params) && <code>{paramsText(params)}</code> }} />
    </section>
  );
}
