import type { VNode } from 'preact';
import { useErrorBoundary } from 'preact/hooks';
import type { Overview } from '../../http/api-types.ts';
import { DeadLetterPage } from '../dead-letters/dead-letter-page.tsx';
import { DeadLettersPage } from '../dead-letters/dead-letters-page.tsx';
import { ExecutionPage } from '../executions/execution-page.tsx';
import { ExecutionsPage } from '../executions/executions-page.tsx';
import { JobPage } from '../jobs/job-page.tsx';
import { OverviewPage } from '../overview/overview-page.tsx';
import { ResultsPage } from '../results/results-page.tsx';
import { Empty } from '../ui/empty.tsx';
import { Loaded } from '../ui/loaded.tsx';

export function Page({ path, overview }: { path: string[]; overview: Overview | undefined }): VNode {
  const [fault] = useErrorBoundary((error) => console.error(error)) as [Error | undefined, unknown];
  if (fault)
    return (
      <Empty title="This page could not be drawn">Reload it, in case the service was upgraded. {fault.message}</Empty>
    );

  const [section, name, id] = path;
  if (section === undefined || (section === 'jobs' && !name))
    return <Loaded live={{ data: overview }}>{(data) => <OverviewPage overview={data} />}</Loaded>;
  if (section === 'jobs' && name) return <JobPage name={name} overview={overview} />;
  if (section === 'executions')
    return name ? <ExecutionPage id={name} overview={overview} /> : <ExecutionsPage overview={overview} />;
  if (section === 'results') return <ResultsPage name={name} />;
  if (section === 'dead-letters')
    return name && id ? <DeadLetterPage job={name} id={id} /> : <DeadLettersPage overview={overview} />;
  return (
    <Empty title="There is no such page">
      <a href="#/">Go to the overview</a>
    </Empty>
  );
}
