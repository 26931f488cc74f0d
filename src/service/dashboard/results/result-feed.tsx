import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Result, ResultPage } from '../../http/api-types.ts';
import { addressOf, linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { useLive } from '../data/use-live.ts';
import { count } from '../text/format.ts';
import { Badge } from '../ui/badge.tsx';
import { Card } from '../ui/card.tsx';
import { Empty } from '../ui/empty.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Turn } from '../ui/pager.tsx';

const SIZE = 25;
const PREVIEW = 300;

/** The newest results as they arrive or, with `after` in the address, a page that stands still. */
export function ResultFeed({ name }: { name: string }): VNode {
  const { after } = useSignal(route).query;
  const live = useLive<ResultPage>(addressOf(['results', name], { after, limit: SIZE }), after ? Infinity : 1000);
  /** While a result is open, the list that it is in stays as it was. */
  const [held, hold] = useState<{ after: string | undefined; page: ResultPage; open: number }>();
  const reading = held?.after === after ? held : undefined;
  const page = reading?.page ?? live.data;
  const [oldest, newest] = [page?.items[0], page?.items.at(-1)];
  const linkAfter = (sequence?: number): string => linkTo(['results', name], { after: sequence });

  const tools =
    after || reading ? (
      <>
        <Badge text="Paused" tone="plain" />
        <a class="button" href={linkAfter()} onClick={() => hold(undefined)}>
          Follow
        </a>
      </>
    ) : (
      <>
        <Badge text="Live" tone="active" />
        <Turn to={oldest !== undefined && linkAfter(oldest.sequence - 1)}>Pause</Turn>
      </>
    );
  return (
    <Card title={name} tools={tools}>
      <Loaded live={{ ...live, data: page }}>
        {(shown) =>
          shown.items.length === 0 ? (
            <Empty title={after ? 'There are no later results' : 'No results yet'}>
              {!after && 'They will show here as they arrive.'}
            </Empty>
          ) : (
            <ol class="list">
              {shown.items.toReversed().map((result) => {
                const isOpen = reading?.open === result.sequence;
                const toggle = (): void => hold(isOpen ? undefined : { after, page: shown, open: result.sequence });
                return <ResultRow key={result.sequence} {...{ result, isOpen, toggle }} />;
              })}
            </ol>
          )
        }
      </Loaded>
      {oldest && newest && (after || oldest.sequence > 1) && (
        <nav class="row pager" aria-label="Pages">
          {after && oldest.missed > 0 && <span class="muted">The collection's cap has removed older results.</span>}
          <Turn to={Boolean(after) && linkAfter(newest.sequence)}>Newer</Turn>
          <Turn
            to={
              oldest.sequence > 1 && !(after && oldest.missed > 0) && linkAfter(Math.max(0, oldest.sequence - 1 - SIZE))
            }
          >
            Older
          </Turn>
        </nav>
      )}
    </Card>
  );
}

function ResultRow({
  result: { sequence, value },
  isOpen,
  toggle,
}: {
  result: Result;
  isOpen: boolean;
  toggle: () => void;
}): VNode {
  const onClick = (event: Event): void => {
    event.preventDefault();
    toggle();
  };
  return (
    <li>
      <details class="result" open={isOpen}>
        <summary onClick={onClick}>
          <span class="muted when">{count(sequence)}</span>
          <code class="one-line">{JSON.stringify(value)?.slice(0, PREVIEW)}</code>
        </summary>
        {isOpen && <pre class="text-block">{JSON.stringify(value, null, 2)}</pre>}
      </details>
    </li>
  );
}
