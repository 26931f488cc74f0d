import { decode } from './codec.ts';
import { after, keys, withPrefix } from './keyspace.ts';
import { INDEX, type IndexEntry } from './queue-inlet.ts';
import type { State } from './store.ts';

const SCAN_SIZE = 5000;

/** A shared queue's depth, and the times in microseconds at which its first and last batches were added. */
export async function measureQueue(
  state: State,
  name: string,
): Promise<{ depth: number; firstTime?: number | undefined; lastTime?: number | undefined }> {
  const index = keys.queue(name) + INDEX;
  const range = withPrefix(index);
  const timeOf = (key: string): number => parseInt(key.slice(index.length), 10);
  let [depth, firstTime, lastTime]: [number, number?, number?] = [0];
  for (let entries; (entries = await state.scan(range, SCAN_SIZE)).length > 0;) {
    for (const { value } of entries) {
      const { count, taken } = decode(value) as IndexEntry;
      depth += count - taken;
    }
    const last = entries.at(-1)!.key;
    firstTime ??= timeOf(entries[0]!.key);
    lastTime = timeOf(last);
    range.from = after(last);
  }
  return { depth, firstTime, lastTime };
}
