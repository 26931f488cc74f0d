import { NEVER, type Records } from './store.ts';

/**
 * Replaces a record with what `change` makes of it, and resolves with that. If another process has changed it meanwhile,
 * `change` is called again. A record that stays as it is isn't written, and so keeps its old expiry.
 * `keptFor` may be infinite.
 */
export async function changeRecord<Text extends string | undefined>(
  records: Records,
  key: string,
  keptFor: number,
  change: (before: string | undefined) => Text | Promise<Text>,
): Promise<Text> {
  for (;;) {
    const before = await records.get(key);
    const after = await change(before);
    const expiresAt = Math.min(NEVER, records.now() + keptFor);
    if (after === before || (await records.compareAndSet(key, before, after, expiresAt))) return after;
  }
}
