import { RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import type { Store } from '../../core/store.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { staysRunning } from '../inspect.ts';
import { type Instance, latestInstance } from '../instance.ts';

/** The instance of an execution. It is refused unless it has work left that a run would take up. */
export async function unfinishedInstance({ state }: Store, record: ExecutionRecord): Promise<Instance> {
  const instance = await latestInstance(state, record.subject);
  const what = `the instance of ${record.job} that the execution ${record.id} worked on`;
  if (instance?.id !== record.instance) throw new RefusedError(`${what} has been reset, or replaced by a new one`);
  if (instance.completed) throw new RefusedError(`${what} completed at ${instance.completed.at.toISOString()}`);
  if (instance.abandoned)
    throw new RefusedError(
      `${what} was abandoned at ${instance.abandoned.at.toISOString()}. To start over, run it with --new-instance`,
    );
  return instance;
}

export async function refuseWhileRunning(store: Store, { job, subject }: ExecutionRecord): Promise<void> {
  if (!(await staysRunning(store, subject))) return;
  const running = (await latestInstance(store.state, subject))?.lastExecution ?? job;
  throw new RunningElsewhereError(`${job} is running with these parameters. Stop it with: millrace stop ${running}`);
}
