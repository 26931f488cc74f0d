import type { VNode } from 'preact';
import type { DeadLetterGroups } from '../../http/api-types.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { count, pathText } from '../text/format.ts';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { Table } from '../ui/table.tsx';
import { LetterActions } from './letter-actions.tsx';

/** How many letters there are for each stage and kind of error, with actions on all of a kind. */
export function Causes({ filter }: { filter: Record<string, string | undefined> }): VNode | null {
  const groups = useLive<DeadLetterGroups>(addressOf(['dead-letters', 'groups'], filter), 2000).data?.items ?? [];
  if (groups.length === 0) return null;
  const { instance } = filter;
  return (
    <Card title="By cause">
      <Paged items={groups} size={5} name="causes">
        {(rows) => (
          <Table
            rows={rows}
            keyOf={({ job, step, stage, error }) => JSON.stringify([job, step, stage, error])}
            columns={[
              {
                title: 'Cause',
                kind: 'name',
                cell: ({ job, step, stage, error }) => (
                  <a href={linkTo(['dead-letters'], { job, instance, step, stage, error })}>
                    {error} at {stage}
                  </a>
                ),
              },
              { title: 'Job', cell: ({ job, step }) => pathText(job, step) },
              { title: 'Letters', kind: 'number', cell: (group) => count(group.count) },
              {
                title: 'Actions',
                head: <span class="unseen">Actions</span>,
                kind: 'actions',
                cell: ({ count: letters, ...kind }) => (
                  <div class="row buttons">
                    <LetterActions choices={[{ ...kind, instance }]} count={letters} isAll />
                  </div>
                ),
              },
            ]}
          />
        )}
      </Paged>
    </Card>
  );
}
