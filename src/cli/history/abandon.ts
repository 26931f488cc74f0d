import { abandonExecution } from '../../jobs/history/abandon.ts';
import { counted, print } from '../output.ts';
import { withExistingStore } from '../store-option.ts';
import type { StoreFlags } from './target.ts';

export async function abandon(id: string, flags: StoreFlags): Promise<void> {
  const execution = await withExistingStore(flags.store, (store) => abandonExecution(store, id));
  if (flags.json) return print(JSON.stringify(execution));
  const { job, totals } = execution;
  await print(
    `Abandoned ${job} (${execution.id}), which had written ${counted(totals.written, 'message')}. ` +
      'Its output stays. To start over, run it with --new-instance.',
  );
}
