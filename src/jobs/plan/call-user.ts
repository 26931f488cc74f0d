import { abortable } from '../../core/clock.ts';
import type { TaskContext } from './plan.ts';
import type { Host } from './run-flow.ts';

/**
 * Calls a task, a hook or a decider, again after an outage, and waits for it until the grace period is over. One that
 * watches the signal may return early when it fires, so whatever it then does counts as a stop.
 */
export async function callUser<T>(
  { outages, stopping, signal }: Host,
  { outcome, hasRun, step, log, idempotencyKey, attempt, dryRun }: TaskContext,
  call: (context: TaskContext) => T,
): Promise<Awaited<T>> {
  let watches = false;
  const context: TaskContext = {
    outcome,
    hasRun,
    step,
    log,
    idempotencyKey,
    attempt,
    dryRun,
    get signal() {
      watches = true;
      return stopping;
    },
  };
  try {
    return await outages.outlast(() => abortable(Promise.resolve(context).then(call), signal), stopping);
  } finally {
    if (watches) stopping.throwIfAborted();
  }
}
