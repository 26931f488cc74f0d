import type { VNode } from 'preact';
import { type Counts, isWrite, READ } from '../../../core/counts.ts';
import type { ExecutionDetail } from '../../http/api-types.ts';
import { capitalised, count, pathText } from '../text/format.ts';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { type Column, Table } from '../ui/table.tsx';
import { Failed } from './columns.tsx';

type Row = Counts & { stage: string };

const COLUMNS: Column<Row>[] = [
  { title: 'Stage', kind: 'long', cell: ({ stage }) => stage },
  ...(['in', 'created', 'out', 'filtered', 'merged', 'held'] as const).map((field): Column<Row> => ({
    title: capitalised(field),
    kind: 'number',
    cell: (row) => <span class={row[field] === 0 ? 'muted none' : undefined}>{count(row[field])}</span>,
  })),
  { title: 'Failed', kind: 'number', cell: ({ dead }) => <Failed letters={dead} /> },
];

/** Counts are kept in no order, so all that can be said is that reading comes first and writing last. */
const rankOf = (id: string): number => (id === READ ? -1 : Number(isWrite(id)));

/** What became of the messages at each stage. */
export function StageCounts({ execution: { steps, totals } }: { execution: ExecutionDetail }): VNode | null {
  const parts = steps.length > 0 ? steps : [{ name: '', totals }];
  const rows = parts.flatMap(({ name, totals: { stages } }) =>
    Object.entries(stages)
      .toSorted(([a], [b]) => rankOf(a) - rankOf(b))
      .map(([id, counts]) => ({ ...counts, stage: pathText(name, id) })),
  );
  if (rows.length === 0) return null;
  return (
    <Card title="Counts by stage" tools={<span class="muted">Committed, over all attempts at this work</span>}>
      <Paged items={rows} size={20} name="stages">
        {(shown) => <Table rows={shown} keyOf={({ stage }) => stage} columns={COLUMNS} />}
      </Paged>
    </Card>
  );
}
