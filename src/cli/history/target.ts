import { RefusedError } from '../../core/errors.ts';
import { show } from '../../core/show.ts';
import type { Store } from '../../core/store.ts';
import { type ExecutionStatus, getExecution, latestExecutions } from '../../jobs/history/executions.ts';

export interface StoreFlags {
  store?: string;
  json?: boolean;
}

/** The execution with this id, or the latest of the job with this name. */
export async function executionNamed(store: Store, name: string): Promise<ExecutionStatus> {
  const found = (await getExecution(store, name)) ?? (await latestExecutions(store, [name]))[0];
  if (found) return found;
  throw new RefusedError(
    `the store ${store.location} has no execution or job ${show(name)}. List them with: millrace status`,
  );
}
