import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { findExecutions } from '../../jobs/history/executions.ts';
import { stopExecution } from '../../jobs/history/stop.ts';
import { EXIT } from '../exit-codes.ts';
import { print, printable } from '../output.ts';
import { formatParams } from '../params.ts';
import { withExistingStore } from '../store-option.ts';
import { executionNamed, type StoreFlags } from './target.ts';

export async function stop(name: string, flags: StoreFlags & { wait: string }): Promise<void> {
  const wait = option.duration(flags.wait, '--wait');
  const execution = await withExistingStore(flags.store, async (store) =>
    stopExecution(store, await idToStop(store, name), { wait }),
  );
  const { id, job, status } = execution;
  if (status === 'stopping' && wait > 0) process.exitCode = EXIT.elsewhere;
  if (flags.json) await print(JSON.stringify(execution));
  else if (status === 'stopping') await print(`${job} has been asked to stop. Watch it with: millrace status ${id}`);
  else if (status === 'stopped') await print(`${job} has stopped. Go on with: millrace resume ${id}`);
  else await print(`${job} has ended as ${status}. See: millrace status ${id}`);
}

async function idToStop(store: Store, name: string): Promise<string> {
  const named = await executionNamed(store, name);
  if (named.id === name) return name;
  const { executions } = await findExecutions(store, { job: name, status: ['running', 'stopping'] });
  if (executions.length <= 1) return (executions[0] ?? named).id;
  const choices = executions.map(({ id, params }) => printable(`\n  ${id}  ${formatParams(params)}`));
  throw new RefusedError(`${name} has several executions running. Name one:${choices.join('')}`);
}
