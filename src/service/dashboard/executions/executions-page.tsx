import type { VNode } from 'preact';
import type { Overview } from '../../http/api-types.ts';
import { linkWith, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { ChoiceFilter } from '../ui/filters.tsx';
import { Heading } from '../ui/heading.tsx';
import { ExecutionList } from './execution-list.tsx';

export function ExecutionsPage({ overview }: { overview: Overview | undefined }): VNode {
  const { job, instance } = useSignal(route).query;
  const jobs = (
    <ChoiceFilter
      name="job"
      label="Job"
      all="All jobs"
      options={overview?.jobs.map(({ name }) => name) ?? []}
      clears={{ instance: undefined }}
    />
  );
  const about = instance ? (
    <>
      The attempts at one piece of work. <a href={linkWith({ instance: undefined, after: undefined })}>Show all</a>
    </>
  ) : (
    'Each attempt at a job, by any process on this store.'
  );
  return (
    <>
      <Heading title="Executions" about={about} />
      <ExecutionList title="Newest first" job={job} size={25} filters={jobs} />
    </>
  );
}
