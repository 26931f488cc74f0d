import type { ComponentChildren, VNode } from 'preact';
import type { Tone } from './tone.ts';

export function Notice(props: { tone: Tone; title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="notice" data-tone={props.tone}>
      <strong>{props.title}</strong>
      {props.children}
    </div>
  );
}

/** Why what the user has just asked for was not done. */
export function Failure({ error }: { error: Error | undefined }): VNode | null {
  if (!error) return null;
  return (
    <div class="notice" data-tone="bad" role="alert">
      <p>{error.message}</p>
    </div>
  );
}
