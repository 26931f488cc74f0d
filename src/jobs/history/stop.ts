import { setTimeout } from 'node:timers/promises';
import type { Duration } from '../../core/duration.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { type ExecutionStatus, isLive, requireExecution } from './executions.ts';
import { requestStop } from './stop-requests.ts';

const LOOK_EVERY = 100;

const stopOptions = option.object({ wait: option.withDefault(option.duration, 0) });

/**
 * Asks a running execution, in whichever process, to commit what is in flight and end. Resolves with it once it has
 * ended, or as `stopping` when `wait` is over, which by default is at once.
 */
export async function stopExecution(
  store: Store,
  id: string,
  options: { wait?: Duration | undefined } = {},
): Promise<ExecutionStatus> {
  const giveUpAt = performance.now() + stopOptions(options, 'stopExecution()').wait;
  const found = await requireExecution(store, id);
  if (!isLive(found))
    throw new RefusedError(`the execution ${id} of ${found.job} is not running: its status is ${found.status}`);
  await requestStop(store, id);
  for (;;) {
    const execution = await requireExecution(store, id);
    if (!isLive(execution) || performance.now() >= giveUpAt) return execution;
    await setTimeout(LOOK_EVERY);
  }
}
