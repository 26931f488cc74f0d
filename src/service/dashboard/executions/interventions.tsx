import type { VNode } from 'preact';
import type { ExecutionDetail } from '../../http/api-types.ts';
import { capitalised, count, pathText } from '../text/format.ts';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { type Column, Table } from '../ui/table.tsx';
import { Exact } from '../ui/time.tsx';

type Row = ExecutionDetail['interventions'][number];

const PLACES_SHOWN = 3;

const COLUMNS: Column<Row>[] = [
  { title: 'Action', kind: 'name', cell: ({ action }) => capitalised(action) },
  { title: 'When', kind: 'short', cell: ({ at }) => <Exact time={at} /> },
  { title: 'Letters', kind: 'number', cell: (row) => count(row.count) },
  { title: 'From', kind: 'long', cell: placesOf },
  { title: 'Result', kind: 'long', cell: resultOf },
];

function placesOf({ step = '', partition = '', letters }: Row): string {
  const places = letters.slice(0, PLACES_SHOWN).map(({ place }) => place);
  const list = [...places, ...(letters.length > PLACES_SHOWN ? ['…'] : [])].join(', ');
  return step || partition ? `${pathText(step, partition)}: ${list}` : list;
}

function resultOf({ action, before, after, outcome }: Row): string {
  if (action !== 'replay') return action === 'correct' ? `${before} → ${after}` : 'Removed';
  if (!outcome) return 'Under way, or cut short';
  return (['replayed', 'failed', 'refused', 'pending'] as const)
    .flatMap((name) => (outcome[name] > 0 ? `${count(outcome[name])} ${name}` : []))
    .join(', ');
}

/** The replays, corrections and discards of the instance's dead letters. */
export function Interventions({ execution: { interventions } }: { execution: ExecutionDetail }): VNode | null {
  if (interventions.length === 0) return null;
  return (
    <Card title="Done to its dead letters">
      <Paged items={interventions} size={10} name="interventions">
        {(shown) => <Table rows={shown} keyOf={(row) => String(interventions.indexOf(row))} columns={COLUMNS} />}
      </Paged>
    </Card>
  );
}
