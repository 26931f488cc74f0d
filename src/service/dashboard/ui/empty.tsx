import type { ComponentChildren, VNode } from 'preact';

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p class="muted">{children}</p>}
    </div>
  );
}
