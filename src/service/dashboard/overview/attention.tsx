import type { VNode } from 'preact';
import { linkTo } from '../data/route.ts';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { Relative } from '../ui/time.tsx';
import type { Concern } from './concerns.ts';

export function Attention({ concerns }: { concerns: Concern[] }): VNode {
  return (
    <Card title="Needs attention">
      <Paged items={concerns} size={8} name="concerns">
        {(shown) => (
          <ul class="list">
            {shown.map(({ tone, title, detail, since, retryAt, page }) => (
              <li key={title + (page?.path.join() ?? detail)} class="concern" data-tone={tone}>
                <span class="dot" />
                <strong>{page ? <a href={linkTo(page.path, page.query)}>{title}</a> : title}</strong>
                <span class="muted">
                  {retryAt !== undefined ? (
                    <>
                      next try <Relative time={retryAt} />
                    </>
                  ) : (
                    since !== undefined && <Relative time={since} />
                  )}
                </span>
                {detail && <p class={page ? 'muted clamped' : 'muted'}>{detail}</p>}
              </li>
            ))}
          </ul>
        )}
      </Paged>
    </Card>
  );
}
