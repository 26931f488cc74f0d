import type { VNode } from 'preact';
import type { Execution, Step } from '../../http/api-types.ts';
import { count, duration } from '../text/format.ts';
import { isUnderWay } from '../text/statuses.ts';
import type { Column } from '../ui/table.tsx';
import { Elapsed } from '../ui/time.tsx';

export function Took({ of }: { of: Execution | Step }): VNode {
  if (isUnderWay(of)) return <Elapsed since={of.startedAt} />;
  return <>{of.endedAt ? duration(Date.parse(of.endedAt) - Date.parse(of.startedAt)) : '–'}</>;
}

export function Failed({ letters }: { letters: number }): VNode {
  return (
    <span class={letters > 0 ? 'toned' : 'muted none'} data-tone="bad">
      {count(letters)}
    </span>
  );
}

/** What lists of executions and of steps both end in. */
export const FIGURES: Column<Execution | Step>[] = [
  { title: 'Time', kind: 'number', cell: (row) => <Took of={row} /> },
  { title: 'Read', kind: 'number', cell: ({ totals }) => count(totals.read) },
  { title: 'Written', kind: 'number', cell: ({ totals }) => count(totals.written) },
  { title: 'Dead letters', kind: 'number', cell: ({ totals }) => <Failed letters={totals.deadLetters} /> },
];
