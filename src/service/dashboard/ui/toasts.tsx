import type { VNode } from 'preact';
import { Signal, useSignal } from '../data/signal.ts';
import type { Label } from './tone.ts';

const SHOWN_FOR = 6000;
const MOST = 3;

const toasts = new Signal<Label[]>([]);

/** Says what came of an action. Bad news stays until it is dismissed. */
export function toast(label: Label): void {
  toasts.value = [...toasts.value, label].slice(-MOST);
  if (label.tone !== 'bad') setTimeout(() => dismiss(label), SHOWN_FOR);
}

function dismiss(label: Label): void {
  toasts.value = toasts.value.filter((other) => other !== label);
}

export function Toasts(): VNode {
  return (
    <div class="toasts" role="status">
      {useSignal(toasts).map((label) => (
        <div key={label} data-tone={label.tone}>
          {label.text}
          <button class="quiet" aria-label="Dismiss" onClick={() => dismiss(label)}>
            ✕
          </button>
        </div>
      ))}
    </div>
  );
}
