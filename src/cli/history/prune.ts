import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { pruneHistory } from '../../jobs/history/prune.ts';
import { getRetention, setRetention } from '../../jobs/history/retention.ts';
import { counted, formatCount, formatTime, print } from '../output.ts';
import { withExistingStore } from '../store-option.ts';
import type { StoreFlags } from './target.ts';

interface PruneFlags extends StoreFlags {
  olderThan?: string;
  keep?: string;
  dryRun?: boolean;
}

export async function prune({ dryRun = false, ...flags }: PruneFlags): Promise<void> {
  const olderThan = option.optional(option.duration)(flags.olderThan, '--older-than');
  if (dryRun && flags.keep !== undefined)
    throw new RefusedError('--keep changes the store, which a dry run must not. Try that time with --older-than');
  const result = await withExistingStore(flags.store, async (store) => {
    if (flags.keep !== undefined) await setRetention(store, flags.keep);
    return { ...(await pruneHistory(store, { olderThan, dryRun })), keep: await getRetention(store), dryRun };
  });
  if (flags.json) return print(JSON.stringify(result));
  const { before, executions, kept, keep } = result;
  if (keep !== 'forever' || olderThan !== undefined)
    await print(
      `${dryRun ? 'Would remove' : 'Removed'} ${counted(executions, 'execution')} from before ${formatTime(before)}.`,
    );
  if (kept > 0) await print(`Kept ${formatCount(kept)} for unfinished work or dead letters.`);
  await print(`This store keeps history ${keep === 'forever' ? keep : `for ${keep}`}.`);
}
