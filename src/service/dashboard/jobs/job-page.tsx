import type { VNode } from 'preact';
import type { Job, JobDetail, Overview } from '../../http/api-types.ts';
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

export function JobPage({ name, overview }: { name: string; overview: Overview }): VNode {
  const job = overview.jobs.find((each) => each.name === name);
  const history = <ExecutionList title="History" job={name} size={10} />;
  if (!job) {
    return (
      <>
        <Heading title={name} about="This service has no job of that name. The store may have its history." />
        {history}
      </>
    );
  }
  const state = JOB_STATES[job.state];
  const execution = overview.flows.find((flow) => flow.job === name)?.execution;
  return (
    <>
      <Heading title={name} status={state} about={<About job={job} />}>
        <JobActions job={job} />
      </Heading>
      {job.reason && job.state !== 'running' && (job.state !== 'idle' || job.kind !== 'manual') && (
        <Notice tone={state.tone} title={state.text}>
          <p>{capitalised(job.reason)}</p>
        </Notice>
      )}
      {execution !== undefined && <LiveFlows key={execution} execution={execution} hasLink />}
      <Upcoming job={job} />
      {execution === undefined && job.state !== 'broken' && <JobGraph job={name} />}
      {history}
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
