import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { go, linkTo } from '../data/route.ts';
import { Dialog } from '../ui/dialog.tsx';
import { SECTIONS } from './sections.ts';

const HELP = [
  ...SECTIONS.map(({ key, title }) => [`g ${key}`, title]),
  ['j k', 'Next and previous row'],
  ['/', 'Filter the list'],
  ['?', 'This help'],
] as const;

export function Shortcuts(): VNode {
  const [isOpen, setOpen] = useState(false);
  useLayoutEffect(() => {
    let previous = '';
    const onKey = (event: KeyboardEvent): void => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if ((event.target as Element).closest('input:not([type=checkbox]), textarea, select, dialog')) return;
      const section = previous === 'g' && SECTIONS.find(({ key }) => key === event.key);
      previous = event.key;
      if (section) go(linkTo([section.path]));
      else if (event.key === '?') setOpen(true);
      else if (event.key === '/') focusFilter();
      else if (event.key === 'j' || event.key === 'k') focusRow(event.key === 'j' ? 1 : -1);
      else return;
      event.preventDefault();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <>
      <button
        class="quiet wide-only"
        aria-label="Keyboard shortcuts"
        title="Keyboard shortcuts"
        onClick={() => setOpen(true)}
      >
        ?
      </button>
      {isOpen && (
        <Dialog title="Keyboard shortcuts" onClose={() => setOpen(false)}>
          <dl class="keys">
            {HELP.map(([keys, meaning]) => (
              <div key={keys}>
                <dt class="row">
                  {keys.split(' ').map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dt>
                <dd>{meaning}</dd>
              </div>
            ))}
          </dl>
          <div class="row buttons">
            <button onClick={() => setOpen(false)}>Close</button>
          </div>
        </Dialog>
      )}
    </>
  );
}

function focusFilter(): void {
  (
    document.querySelector<HTMLElement>('main [type=search]') ?? document.querySelector<HTMLElement>('main select')
  )?.focus();
}

function focusRow(step: number): void {
  const rows = [...document.querySelectorAll('main :is(tbody tr, .list > li):has(a, summary)')];
  const index = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, index + step)]?.querySelector<HTMLElement>('a, summary')?.focus();
}
