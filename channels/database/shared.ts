export interface Borrowed<T> {
  readonly value: T;
  /** It may be called more than once. */
  giveBack(): Promise<void>;
}

interface Entry<T> {
  value: T;
  users: Set<symbol>;
  /** Set while it has no user. */
  closing?: NodeJS.Timeout;
}

/** Keeps one value for each key, such as a pool for each URL, for as long as anyone has borrowed it. */
export class Shared<T extends { close(): Promise<void> }> {
  readonly #open = new Map<string, Entry<T>>();

  /** With `keepOpen`, a value that this borrower is the last to give back waits so long for another. */
  borrow(key: string, open: () => T, keepOpen?: number): Borrowed<T> {
    const entry = this.#open.get(key) ?? { value: open(), users: new Set() };
    const user = Symbol(key);
    this.#open.set(key, entry);
    entry.users.add(user);
    clearTimeout(entry.closing);
    const close = (): Promise<void> => {
      this.#open.delete(key);
      return entry.value.close();
    };
    return {
      value: entry.value,
      giveBack: async () => {
        if (!entry.users.delete(user) || entry.users.size > 0) return;
        if (keepOpen === undefined) await close();
        else entry.closing = setTimeout(() => void close().catch(() => {}), Math.min(keepOpen, 2 ** 31 - 1));
      },
    };
  }
}
