import type { VNode } from 'preact';
import type { Overview } from '../../http/api-types.ts';
import { count, counted } from '../text/format.ts';
import { Heading } from '../ui/heading.tsx';
import { Relative } from '../ui/time.tsx';
import { Attention } from './attention.tsx';
import { concernsOf } from './concerns.ts';
import { JobList } from './job-list.tsx';
import { Running } from './running.tsx';
import { Workers } from './workers.tsx';

export function OverviewPage({ overview }: { overview: Overview }): VNode {
  const { service, jobs, running } = overview;
  const concerns = concernsOf(overview);
  return (
    <>
      <Heading
        title="Overview"
        status={
          concerns.length === 0 && service.ready && jobs.length > 0 ? { text: 'All is well', tone: 'good' } : undefined
        }
        about={`${counted(jobs.length, 'job')}, ${running.length > 0 ? count(running.length) : 'none'} running`}
      />
      {concerns.length > 0 && <Attention concerns={concerns} />}
      {running.length > 0 && <Running overview={overview} />}
      <JobList jobs={jobs} />
      <Workers />
      <small class="muted">
        Millrace {service.version} · started <Relative time={service.startedAt} /> · store {service.store}
      </small>
    </>
  );
}
