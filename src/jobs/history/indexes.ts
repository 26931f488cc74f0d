import { createHash } from 'node:crypto';
import { keys } from '../../core/keyspace.ts';

/** The prefixes under which the ids of executions lie, newest first. With no job, they are those of all jobs. */
export const index = {
  all: (job: string | undefined): string => (job === undefined ? keys.executions : keys.executionIndex(job, 'job')),
  status: (job: string | undefined, status: string): string => keys.executionIndex(job, status),
  instance: (instance: string): string => keys.executionIndex(instance, 'instance'),
  param(job: string | undefined, name: string, value: string): string {
    const digest = createHash('sha256').update(`${name}=${value}`).digest('base64url').slice(0, 12);
    return keys.executionIndex(job, `param/${digest}`);
  },
};

interface Indexed {
  id: string;
  job: string;
  instance: string;
  status: string;
  params: Record<string, string>;
}

export function indexKeysOf({ id, job, instance, status, params }: Indexed): string[] {
  const within = (scope: string | undefined): string[] => [
    index.status(scope, status),
    ...Object.entries(params).map(([name, value]) => index.param(scope, name, value)),
  ];
  return [index.all(job), index.instance(instance), ...within(job), ...within(undefined)].map((prefix) => prefix + id);
}
