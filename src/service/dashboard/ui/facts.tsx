import type { ComponentChildren, VNode } from 'preact';

/** Named values side by side. Those with nothing to show are left out. */
export function Facts({ of, large }: { of: Record<string, ComponentChildren>; large?: boolean }): VNode {
  return (
    <dl class={large ? 'facts large' : 'facts'}>
      {Object.entries(of)
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
