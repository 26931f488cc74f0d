import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DeadLetterBrief } from '../../http/api-types.ts';
import { linkTo } from '../data/route.ts';
import { count, pathText } from '../text/format.ts';
import { Badge } from '../ui/badge.tsx';
import { Table } from '../ui/table.tsx';
import { Relative } from '../ui/time.tsx';
import { LetterActions } from './letter-actions.tsx';
import { stateOf } from './letter-state.ts';

/** A page of letters, of which several can be chosen. Only those that are in view count as chosen. */
export function LetterList({ letters }: { letters: DeadLetterBrief[] }): VNode {
  const [ids, setIds] = useState<string[]>([]);
  const chosen = letters.filter(({ id }) => ids.includes(id));
  const choices = [...new Set(chosen.map(({ job }) => job))].map((job) => ({
    job,
    ids: chosen.filter((letter) => letter.job === job).map(({ id }) => id),
  }));
  const isAll = chosen.length === letters.length;
  return (
    <>
      <div class="row choice">
        <label class="row">
          <input
            type="checkbox"
            checked={isAll}
            indeterminate={chosen.length > 0 && !isAll}
            onChange={() => setIds(isAll ? [] : letters.map(({ id }) => id))}
          />
          {chosen.length > 0 ? `${count(chosen.length)} chosen` : 'Choose all on this page'}
        </label>
        {chosen.length > 0 && <LetterActions choices={choices} count={chosen.length} />}
      </div>
      <Table
        rows={letters}
        keyOf={({ id }) => id}
        columns={[
          {
            title: 'Chosen',
            head: <span class="unseen">Chosen</span>,
            kind: 'tick',
            cell: ({ id, place }) => (
              <input
                type="checkbox"
                aria-label={`Choose ${place}`}
                checked={ids.includes(id)}
                onChange={({ currentTarget }) =>
                  setIds(currentTarget.checked ? [...ids, id] : ids.filter((other) => other !== id))
                }
              />
            ),
          },
          {
            title: 'From',
            kind: 'name',
            cell: ({ job, id, place, step, stage }) => (
              <>
                <a class="clamped" href={linkTo(['dead-letters', job, id])}>
                  {place}
                </a>
                <span class="muted">{pathText(job, step, stage)}</span>
              </>
            ),
          },
          {
            title: 'Error and message',
            kind: 'long',
            cell: ({ error, preview }) => (
              <>
                <div class="clamped">{error.message}</div>
                <code class="clamped muted">{preview}</code>
              </>
            ),
          },
          {
            title: 'State',
            head: <span class="unseen">State</span>,
            cell: (letter) => {
              const state = stateOf(letter);
              return state && <Badge {...state} />;
            },
          },
          { title: 'Failed', kind: 'number', cell: ({ failedAt }) => <Relative time={failedAt} /> },
        ]}
      />
    </>
  );
}
