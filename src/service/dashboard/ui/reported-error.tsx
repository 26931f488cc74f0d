import type { VNode } from 'preact';
import type { ErrorReport } from '../../http/api-types.ts';
import { Notice } from './notice.tsx';

export function ReportedError({ title, error }: { title: string; error: ErrorReport }): VNode {
  return (
    <Notice tone="bad" title={title}>
      <p>{error.message}</p>
      {error.stack && (
        <details>
          <summary class="muted">Stack trace</summary>
          <pre>{error.stack}</pre>
        </details>
      )}
    </Notice>
  );
}
