import { hash } from 'node:crypto';
import { keys } from '../../core/keyspace.ts';

/** The prefixes under which the ids of executions lie, newest first. With no job, they are those of all jobs. */
export const index = {
  all: (job: string | undefined): string => (job === undefined ? keys.executions : keys.executionIndex(job, 'job')),
  status: (job: string | undefined, status: string): string => keys.executionIndex(job, status),
  instance: (instance: string): string => keys.executionIndex(instance, 'instance'),
  param: (job: string | undefined, name: string, value: string): string =>
    keys.executionIndex(job, termOf(name, value)),
};

function termOf(name: string, value: string): string {
  return `param/${hash('sha256', `${name}=${value}`, 'base64url').slice(0, 12)}`;
}

interface Indexed {
  id: string;
  job: string;
  instance: string;
  status: string;
  params: Record<string, string>;
}

export function indexKeysOf(record: Indexed): string[] {
  const { id, job, instance, params } = record;
  const prefixes = [index.all(job), index.instance(instance)];
  for (const [name, value] of Object.entries(params)) {
    const term = termOf(name, value);
    prefixes.push(keys.executionIndex(job, term), keys.executionIndex(undefined, term));
  }
  return [...prefixes.map((prefix) => prefix + id), ...statusKeysOf(record)];
}

/** The only ones that ever change. */
export function statusKeysOf({ id, job, status }: Indexed): string[] {
  return [index.status(job, status) + id, index.status(undefined, status) + id];
}
