import type { VNode } from 'preact';
import type { ResultNames } from '../../http/api-types.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { Empty } from '../ui/empty.tsx';
import { Heading } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { ResultFeed } from './result-feed.tsx';

/** Shows the collection that the address names, or else the first. */
export function ResultsPage({ name }: { name: string | undefined }): VNode {
  const live = useLive<ResultNames>(addressOf(['results']), 5000);
  const names = live.data?.items ?? [];
  const shown = name ?? names[0];
  return (
    <>
      <Heading title="Results" about="What flows write to their result collections, as it arrives.">
        {names.length > 1 && (
          <nav class="row collections" aria-label="Collections">
            {names.map((each) => (
              <a
                key={each}
                class="button"
                href={linkTo(['results', each])}
                aria-current={each === shown ? 'page' : undefined}
              >
                {each}
              </a>
            ))}
          </nav>
        )}
      </Heading>
      {shown === undefined ? (
        <div class="card">
          <Loaded live={live}>
            {() => (
              <Empty title="No results yet">
                A flow that ends in <code>.write(results('name'))</code> shows them here.
              </Empty>
            )}
          </Loaded>
        </div>
      ) : (
        <ResultFeed key={shown} name={shown} />
      )}
    </>
  );
}
