import type { VNode } from 'preact';
import type { Label } from './tone.ts';

export function Badge({ text, tone }: Label): VNode {
  return (
    <span class="badge" data-tone={tone}>
      <span class="dot" />
      {text}
    </span>
  );
}
