import type { ChannelContext } from 'millrace';

/** Keeps one value for each key, such as a connection for each server, until the execution that asked for it ends. */
export class PerExecution<T extends { close(): void | Promise<void> }> {
  readonly #values = new WeakMap<object, Map<string, T>>();

  get({ shared }: ChannelContext, key: string, open: () => T): T {
    const values = this.#values.get(shared) ?? new Map<string, T>();
    this.#values.set(shared, values);
    const value = values.get(key) ?? open();
    if (!values.has(key)) shared.atEnd(async () => value.close());
    values.set(key, value);
    return value;
  }
}
