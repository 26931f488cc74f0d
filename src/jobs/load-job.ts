import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, MillraceError, RefusedError } from '../core/errors.ts';
import { show } from '../core/show.ts';
import { isJob, type Job } from './job.ts';
import { homeAt } from './stage-address.ts';

/** Imports a flow module, in TypeScript or JavaScript, and returns its job. */
export async function loadJob(path: string): Promise<Job> {
  const file = resolve(path);
  if (!/\.[cm]?[jt]s$/.test(file))
    throw new RefusedError(
      `the flow module must be the path of one .ts or .js file, such as flows/orders.ts, but it is ${path}`,
    );
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new RefusedError(`there is no flow module at ${file}`);
  const home = homeAt(file, async () => exported);
  const exported = await importModule(file, path);
  const job = exported.default;
  if (isJob(job)) return { ...job, module: file, home };
  throw new RefusedError(
    `the default export of ${path} must be job({ name, build }), but it is ${job === undefined ? 'missing' : show(job)}`,
  );
}

/** `path` names the file in a refusal. */
export async function importModule(file: string, path: string): Promise<Record<string, unknown>> {
  try {
    if (!file.endsWith('ts')) return (await import(pathToFileURL(file).href)) as Record<string, unknown>;
    const { createJiti } = await import('jiti');
    return await createJiti(file).import(file);
  } catch (error) {
    if (error instanceof MillraceError) throw new RefusedError(`${path}: ${error.message}`);
    const cause = messageOf(error)
      .replace(/\s*Require stack:[^]*/, '')
      .replaceAll(/\s+/g, ' ');
    throw new RefusedError(`the flow module ${path} can't be loaded: ${cause}`);
  }
}
