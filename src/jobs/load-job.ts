import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, MillraceError, RefusedError } from '../core/errors.ts';
import { show } from '../core/show.ts';
import { isJob, type Job } from './job.ts';

/** Imports a flow module, in TypeScript or JavaScript, and returns its job. */
export async function loadJob(path: string): Promise<Job> {
  const file = resolve(path);
  if (!/\.[cm]?[jt]s$/.test(file))
    throw new RefusedError(`the flow module must be a .ts or .js file, but it is ${path}`);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new RefusedError(`there is no flow module at ${file}`);
  let job: unknown;
  try {
    ({ default: job } = await importModule(file));
  } catch (error) {
    if (error instanceof MillraceError) throw new RefusedError(`${path}: ${error.message}`);
    const cause = messageOf(error)
      .replace(/\s*Require stack:[^]*/, '')
      .replaceAll(/\s+/g, ' ');
    throw new RefusedError(`the flow module ${path} can't be loaded: ${cause}`);
  }
  if (isJob(job)) return { ...job, module: file };
  throw new RefusedError(
    `the default export of ${path} must be job({ name, build }), but it is ${job === undefined ? 'missing' : show(job)}`,
  );
}

async function importModule(file: string): Promise<{ default?: unknown }> {
  if (!file.endsWith('ts')) return import(pathToFileURL(file).href) as Promise<{ default?: unknown }>;
  const { createJiti } = await import('jiti');
  return createJiti(file).import(file);
}
