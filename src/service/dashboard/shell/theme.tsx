import type { VNode } from 'preact';
import { Signal, useSignal } from '../data/signal.ts';

const KEY = 'millrace-theme';
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const systemTheme = (): string => (prefersDark.matches ? 'dark' : 'light');

export const theme = new Signal('');

function apply(): void {
  const chosen = localStorage.getItem(KEY) ?? systemTheme();
  document.documentElement.dataset.theme = chosen;
  theme.value = chosen;
}

apply();
prefersDark.addEventListener('change', apply);

export function ThemeSwitch(): VNode {
  const other = useSignal(theme) === 'dark' ? 'light' : 'dark';
  const change = (): void => {
    // Choosing the system's theme is choosing to follow the system again.
    if (other === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    apply();
  };
  return (
    <button class="quiet" aria-label={`Use the ${other} theme`} title={`Use the ${other} theme`} onClick={change}>
      <svg width="16" height="16" viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
