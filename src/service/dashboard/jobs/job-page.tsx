import type { VNode } from 'preact';
import type { CheckedJob, Job, JobDetail, Overview } from '../../http/api-types.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { ExecutionList } from '../executions/execution-list.tsx';
import { LiveFlows } from '../live/live-flows.tsx';
import { capitalised, counted } from '../text/format.ts';
import { JOB_STATES, triggerOf } from '../text/statuses.ts';
import { Heading } from '../ui/heading.tsx';
import { Notice } from '../ui/notice.tsx';
import { JobActions } from './job-actions.tsx';
import { JobGraph } from './job-graph.tsx';
import { Upcoming } from './upcoming.tsx';

export function JobPage({ name, overview }: { name: string; overview: Overview | undefined }): VNode {
  const job = overview?.jobs.find((each) => each.name === name);
  const execution = overview?.flows.find((flow) => flow.job === name)?.execution;
  const hasGraph = !overview || (job && job.state !== 'broken' && execution === undefined);
  const graph = useLive<CheckedJob>(hasGraph ? addressOf(['jobs', name, 'graph']) : undefined, Infinity);
  return (
    <>
      {job ? (
        <JobNow job={job} execution={execution} />
      ) : (
        <Heading
          title={name}
          about={overview && 'This service has no job of that name. The store may have its history.'}
        />
      )}
      {job && hasGraph && <JobGraph graph={graph} />}
      <ExecutionList title="History" job={name} size={10} />
    </>
  );
}

function JobNow({ job, execution }: { job: Job; execution: string | undefined }): VNode {
  const state = JOB_STATES[job.state];
  return (
    <>
      <Heading title={job.name} status={state} about={<About job={job} />}>
        <JobActions job={job} />
      </Heading>
      {job.reason && job.state !== 'running' && (job.state !== 'idle' || job.kind !== 'manual') && (
        <Notice tone={state.tone} title={state.text}>
          <p>{capitalised(job.reason)}</p>
        </Notice>
      )}
      {execution !== undefined && <LiveFlows key={execution} execution={execution} hasLink />}
      <Upcoming job={job} />
    </>
  );
}

function About({ job }: { job: Job }): VNode {
  const { results = [], webhooks = [] } = useLive<JobDetail>(addressOf(['jobs', job.name]), Infinity).data ?? {};
  return (
    <>
      {triggerOf(job)}
      {webhooks.map((webhook) => ` · webhook ${webhook}`)}
      {results.map((name, index) => (
        <span key={name}>
          {index === 0 ? ' · results in ' : ', '}
          <a href={linkTo(['results', name])}>{name}</a>
        </span>
      ))}
      {job.deadLetters > 0 && (
        <>
          {' · '}
          <a href={linkTo(['dead-letters'], { job: job.name })}>{counted(job.deadLetters, 'dead letter')}</a>
        </>
      )}
    </>
  );
}
