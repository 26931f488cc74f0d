import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { linkWith, type Query, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';

const TYPING_PAUSE = 250;

/** Filters live in the address. Changing one goes back to the first page, and adds nothing to the browser's history. */
function setFilter(changes: Query): void {
  location.replace(linkWith({ ...changes, after: undefined, page: undefined }));
}

interface ChoiceProps {
  name: string;
  label: string;
  /** What no choice is called. */
  all: string;
  options: string[] | Record<string, { text: string }>;
  /** Filters that mean nothing once this one changes. */
  clears?: Query;
}

export function ChoiceFilter({ name, label, all, options, clears }: ChoiceProps): VNode {
  const chosen = useSignal(route).query[name] ?? '';
  const texts = new Map(
    Array.isArray(options)
      ? options.map((option) => [option, option])
      : Object.entries(options).map(([option, { text }]) => [option, text]),
  );
  return (
    <select
      aria-label={label}
      value={chosen}
      onChange={(event) => setFilter({ ...clears, [name]: event.currentTarget.value })}
    >
      {[...new Set(['', ...texts.keys(), chosen])].map((option) => (
        <option key={option} value={option}>
          {option ? (texts.get(option) ?? option) : all}
        </option>
      ))}
    </select>
  );
}

export function TextFilter({ name, label }: { name: string; label: string }): VNode {
  const text = useSignal(route).query[name] ?? '';
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number>(undefined);
  useEffect(() => {
    if (timer.current === undefined) input.current!.value = text;
  }, [text]);
  useEffect(() => () => window.clearTimeout(timer.current), []);
  const onInput = (): void => {
    window.clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      timer.current = undefined;
      setFilter({ [name]: input.current!.value });
    }, TYPING_PAUSE);
  };
  return <input ref={input} type="search" aria-label={label} placeholder={label} onInput={onInput} />;
}
