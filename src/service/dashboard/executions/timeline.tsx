import type { VNode } from 'preact';
import type { ExecutionDetail, Step } from '../../http/api-types.ts';
import { useNow } from '../data/clock.ts';
import { clockTime } from '../text/format.ts';
import { isUnderWay, STEP_STATUSES } from '../text/statuses.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { Table } from '../ui/table.tsx';
import { FIGURES } from './columns.tsx';

/** An execution's steps, each followed by its partitions, with a bar for the time that each took. */
export function Timeline({ execution }: { execution: ExecutionDetail }): VNode {
  const now = useNow();
  const rows = execution.steps.flatMap((step) => [...(step.name ? [step] : []), ...(step.partitions as Step[])]);
  const endOf = (part: Step | ExecutionDetail): number =>
    isUnderWay(part) ? now : Date.parse(part.endedAt ?? part.startedAt);
  const from = Date.parse(execution.startedAt);
  const to = rows.reduce((latest, row) => Math.max(latest, endOf(row)), Math.max(from + 1, endOf(execution)));
  const share = (ms: number): string => `${(100 * Math.max(0, ms)) / (to - from)}%`;

  const bar = (row: Step): VNode => {
    const start = Math.max(from, Date.parse(row.startedAt));
    return (
      <div class="track" title={`${clockTime(row.startedAt)} to ${clockTime(endOf(row))}`}>
        {row.status !== 'passed-over' && (
          <div
            data-tone={STEP_STATUSES[row.status].tone}
            style={{ left: `min(${share(start - from)}, 100% - 3px)`, width: share(endOf(row) - start) }}
          />
        )}
      </div>
    );
  };
  const scale = (
    <div class="scale">
      <span>{clockTime(from)}</span>
      <span>{isUnderWay(execution) ? 'now' : clockTime(to)}</span>
    </div>
  );
  return (
    <Card title={execution.steps[0]?.name ? 'Steps' : 'Partitions'}>
      <Paged items={rows} size={40} name="steps">
        {(shown) => (
          <Table<Step>
            rows={shown}
            keyOf={({ name, partition }) => JSON.stringify([name, partition])}
            columns={[
              { title: 'Name', kind: 'name', cell: (row) => <StepName step={row} /> },
              { title: 'Status', cell: ({ status }) => <Badge {...STEP_STATUSES[status]} /> },
              { title: 'Timeline', head: scale, kind: 'timeline', cell: bar },
              ...FIGURES,
            ]}
          />
        )}
      </Paged>
    </Card>
  );
}

function StepName({ step: { name, partition, kind, description, error } }: { step: Step }): VNode {
  return (
    <div class={name && partition !== undefined ? 'partition' : undefined}>
      {partition === undefined ? <strong>{name}</strong> : `Partition ${partition}`}{' '}
      <span class="muted">{description ?? (partition === undefined && kind !== 'flow' && kind)}</span>
      {error && (
        <div class="toned clamped" data-tone="bad" title={error.message}>
          {error.message}
        </div>
      )}
    </div>
  );
}
