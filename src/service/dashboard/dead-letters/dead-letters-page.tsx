import type { VNode } from 'preact';
import type { DeadLetterPage, Overview } from '../../http/api-types.ts';
import { download } from '../data/request.ts';
import { addressOf, linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { useLive } from '../data/use-live.ts';
import { ActionButton } from '../ui/action-button.tsx';
import { Card } from '../ui/card.tsx';
import { Empty } from '../ui/empty.tsx';
import { ChoiceFilter, TextFilter } from '../ui/filters.tsx';
import { Heading } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { CursorPager } from '../ui/pager.tsx';
import { Causes } from './causes.tsx';
import { LetterList } from './letter-list.tsx';

export function DeadLettersPage({ overview }: { overview: Overview | undefined }): VNode {
  const { job, instance, step, stage, error, search, after } = useSignal(route).query;
  const filter = { job, instance, step, stage, error, search };
  const live = useLive<DeadLetterPage>(
    addressOf(['dead-letters'], { ...filter, after, limit: 25 }),
    search ? 10_000 : 2000,
  );
  const narrowing = [instance && 'one piece of work', step && `step ${step}`, stage && `stage ${stage}`, error].filter(
    Boolean,
  );
  const exportAll = async (): Promise<string> => {
    await download(addressOf(['dead-letters', 'export'], { ...filter, format: 'csv' }), 'dead-letters.csv');
    return 'Exported all that match, as dead-letters.csv.';
  };
  const filters = (
    <>
      {narrowing.length > 0 && (
        <a class="button" href={linkTo(['dead-letters'], { job, search })} title="Remove this filter">
          {narrowing.join(', ')} ✕
        </a>
      )}
      <TextFilter name="search" label="Search" />
      <ChoiceFilter
        name="job"
        label="Job"
        all="All jobs"
        options={overview?.jobs.map(({ name }) => name) ?? []}
        clears={{ instance: undefined, step: undefined, stage: undefined, error: undefined }}
      />
    </>
  );
  return (
    <>
      <Heading
        title="Dead letters"
        about="Messages that failed for good. Each is kept until it is replayed or discarded."
      >
        {Boolean(live.data?.items.length) && <ActionButton label="Export" act={exportAll} />}
      </Heading>
      {!search && <Causes filter={{ job, instance, step, stage, error }} />}
      <Card title="Oldest first" tools={filters}>
        <Loaded live={live}>
          {({ items, next }) =>
            items.length > 0 ? (
              <LetterList letters={items} />
            ) : next ? (
              <Empty title="None on this page">Later letters may match.</Empty>
            ) : search || after || narrowing.length > 0 ? (
              <Empty title="No dead letter matches" />
            ) : (
              <Empty title="No dead letters">
                A message that fails for good will wait here, to be corrected, replayed or discarded.
              </Empty>
            )
          }
        </Loaded>
        <CursorPager next={live.data?.next} />
      </Card>
    </>
  );
}
