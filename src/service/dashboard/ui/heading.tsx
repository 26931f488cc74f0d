import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { Signal } from '../data/signal.ts';
import { Badge } from './badge.tsx';
import type { Label } from './tone.ts';

export const pageTitle = new Signal('');

interface Props {
  title: string;
  status?: Label | undefined;
  about?: ComponentChildren;
  /** The page's actions. */
  children?: ComponentChildren;
}

export function Heading({ title, status, about, children }: Props): VNode {
  useEffect(() => {
    pageTitle.value = title;
    return () => void (pageTitle.value = '');
  }, [title]);
  return (
    <div class="heading">
      <div>
        <div class="row">
          <h1>{title}</h1>
          {status && <Badge {...status} />}
        </div>
        {about && <p class="muted">{about}</p>}
      </div>
      {children && <div class="row">{children}</div>}
    </div>
  );
}
