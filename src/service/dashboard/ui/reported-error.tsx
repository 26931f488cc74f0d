import type { VNode } from 'preact';
import type { ErrorReport } from '../../http/api-types.ts';
import { Notice } from './notice.tsx';

export function ReportedError({ title, error }: { title: string; error: ErrorReport }): VNode {
  return (
    <Notice tone="bad" title={title}>
      <p>{error.message}</p>
      {error.stack && <Stack text={error.stack} />}
    </Notice>
  );
}

export function Stack({ text }: { text: string }): VNode {
  return (
    <details>
      <summary class="muted">Stack trace</summary>
      <pre>{text}</pre>
    </details>
  );
}
