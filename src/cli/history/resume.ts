import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { option } from '../../core/options.ts';
import { resumeExecution } from '../../jobs/history/resume.ts';
import { loadJob } from '../../jobs/load-job.ts';
import { openStore } from '../../store/open-store.ts';
import { runInForeground } from '../foreground.ts';
import { parseParams } from '../params.ts';
import { executionNamed, type StoreFlags } from './target.ts';

interface ResumeFlags extends StoreFlags {
  module?: string;
  results?: string;
  grace: string;
}

export async function resume(
  name: string,
  pairs: string[],
  { json = false, results, grace, ...flags }: ResumeFlags,
): Promise<void> {
  await runInForeground({ json, name }, async (log) => {
    option.duration(grace, '--grace');
    const params = parseParams(pairs);
    const module = flags.module && resolve(flags.module);
    const store = await openStore(flags.store, { create: false, results });
    const { id, folder } = await executionNamed(store, name);
    // Relative paths must mean what they did, also to a module that reads them as it loads.
    if (folder !== undefined && existsSync(folder)) process.chdir(folder);
    else if (folder !== undefined)
      log.warn(`${folder}, where it ran, is not here, so paths start from ${process.cwd()}`);
    return resumeExecution(store, id, { job: module ? await loadJob(module) : undefined, params, results, grace, log });
  });
}
