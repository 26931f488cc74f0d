export interface Borrowed<T> {
  readonly value: T;
  /** It may be called more than once. */
  giveBack(): Promise<void>;
}

/** Keeps one value for each key, such as a pool for each URL, for as long as anyone has borrowed it. */
export class Shared<T extends { close(): Promise<void> }> {
  readonly #open = new Map<string, { value: T; users: Set<symbol> }>();

  borrow(key: string, open: () => T): Borrowed<T> {
    const entry = this.#open.get(key) ?? { value: open(), users: new Set() };
    const user = Symbol(key);
    this.#open.set(key, entry);
    entry.users.add(user);
    return {
      value: entry.value,
      giveBack: async () => {
        if (!entry.users.delete(user) || entry.users.size > 0) return;
        this.#open.delete(key);
        await entry.value.close();
      },
    };
  }
}
