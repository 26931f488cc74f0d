import { FatalError, RefusedError } from '../core/errors.ts';
import type { StageAddress, StageWork } from '../core/stage-work.ts';
import { isJob } from './job.ts';
import { importModule } from './load-job.ts';
import { planOnThread } from './plan/job-plan.ts';
import { modifiedAtOf, MOVE_THE_JOB, paramsAt, worksOf } from './stage-address.ts';

/** Imports a stage's module, builds its job again with the same parameters, and finds the stage by its id. */
export async function findWork(address: StageAddress): Promise<StageWork> {
  const { module, stage } = address;
  if (modifiedAtOf(module) !== address.modifiedAt)
    throw new FatalError(`${module} has changed since the job started. Start it again, and it resumes`);
  const exported = Object.values(await importModule(module, module));
  const [job, other] = new Set(exported.filter(isJob).filter(({ name }) => name === address.job));
  if (!job || other)
    throw new RefusedError(
      `${module} exports ${job ? 'more than one' : 'no'} job named '${address.job}'. ${MOVE_THE_JOB}`,
    );
  const work = worksOf(planOnThread(job, paramsAt(address), (address as { place?: string }).place)).get(stage);
  if (work) return work;
  throw new RefusedError(
    'the flow has no such stage when it is built again. build() must give the same flow each time',
  );
}
