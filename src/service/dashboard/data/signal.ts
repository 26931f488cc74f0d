import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside the components, and redraws those that use it. */
export class Signal<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  /** Returns what stops listening. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useSignal<T>(signal: Signal<T>): T {
  const [, setSeen] = useState({ value: signal.value });
  useLayoutEffect(() => signal.listen(() => setSeen({ value: signal.value })), [signal]);
  return signal.value;
}
