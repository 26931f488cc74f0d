import type { Logger } from 'pino';
import type { Store } from '../../core/store.ts';
import { closingChanges } from '../execution-record.ts';
import { instanceChange } from '../instance.ts';
import { loggerOf } from '../log.ts';
import { asOwner } from '../repair/ownership.ts';
import { type ExecutionStatus, requireExecution, requireRecord } from './executions.ts';
import { refuseWhileRunning, unfinishedInstance } from './unfinished.ts';

/**
 * Closes the unfinished instance that an execution worked on, so that nothing resumes it. What it has written stays.
 * Resolves with the instance's last execution.
 */
export async function abandonExecution(
  store: Store,
  id: string,
  { log }: { log?: Logger } = {},
): Promise<ExecutionStatus> {
  const record = await requireRecord(store, id);
  await unfinishedInstance(store, record);
  await refuseWhileRunning(store, record);
  const abandoned = await asOwner(store, record.subject, loggerOf(log), async ({ commit }) => {
    const instance = await unfinishedInstance(store, record);
    const last = await requireRecord(store, instance.lastExecution ?? id);
    await commit([
      ...(await closingChanges(store.state, last, 'abandoned')),
      instanceChange({ ...instance, abandoned: { at: new Date() } }),
    ]);
    return last.id;
  });
  return requireExecution(store, abandoned);
}
