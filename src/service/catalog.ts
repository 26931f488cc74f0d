import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { RefusedError } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import { isJob, type Job } from '../jobs/job.ts';
import { importModule, loadJob } from '../jobs/load-job.ts';
import type { BrokenModule } from './service.ts';
import { endsWithin } from './within.ts';

/** The jobs that a replica serves. */
export interface Catalog {
  /** In the order of their names. */
  jobs: Map<string, Job>;
  broken: BrokenModule[];
}

const MODULE = /^[^._].*(?<!\.d|\.test|\.spec)\.[cm]?[jt]s$/;

const LOAD_SECONDS = 30;

/** Loads all that it can. Only a path that isn't there is refused, or else finding nothing at all. */
export async function loadCatalog(sources: readonly (string | Job)[]): Promise<Catalog> {
  const jobs = new Map<string, Job>();
  const broken: BrokenModule[] = [];
  const add = (job: Job): void => {
    const other = jobs.get(job.name);
    if (other) throw new RefusedError(`the name '${job.name}' is taken by ${other.module ?? 'another job'}`);
    jobs.set(job.name, job);
  };
  for (const job of sources.filter(isJob)) add(job);
  const paths = sources.filter((source) => typeof source === 'string');
  for (const [module, isNamed] of modulesAt(paths)) {
    try {
      const loading = load(module, isNamed);
      if (!(await endsWithin(LOAD_SECONDS * 1000, loading)))
        throw new RefusedError(`the flow module ${module} was still loading after ${LOAD_SECONDS}s`);
      const job = await loading;
      if (job) add(job);
    } catch (error) {
      broken.push({ module, error: reportOf(error) });
    }
  }
  if (jobs.size === 0) {
    const causes = broken.map(({ error }) => error.message).join('; ');
    throw new RefusedError(
      `there is no job to serve${causes ? `: ${causes}` : ` in ${paths.join(', ') || 'the list'}`}`,
    );
  }
  return { jobs: new Map([...jobs].toSorted(([a], [b]) => (a < b ? -1 : 1))), broken };
}

/** Each module once, and whether it was named rather than found in a folder. */
function modulesAt(paths: readonly string[]): Iterable<[string, boolean]> {
  const found = new Map<string, [string, boolean]>();
  for (const path of paths.map((given) => resolve(given))) {
    const entry = statSync(path, { throwIfNoEntry: false });
    if (!entry) throw new RefusedError(`there is no module or folder at ${path}`);
    const names = entry.isDirectory() ? readdirSync(path).filter((name) => MODULE.test(name)) : undefined;
    for (const file of names?.toSorted().map((name) => join(path, name)) ?? [path])
      if (statSync(file, { throwIfNoEntry: false })?.isFile()) found.set(realpathSync(file), [file, !names]);
  }
  return found.values();
}

/** A folder may also hold the code that its jobs share, which has no default export. */
async function load(module: string, isNamed: boolean): Promise<Job | undefined> {
  return isNamed || 'default' in (await importModule(module, module)) ? loadJob(module) : undefined;
}
