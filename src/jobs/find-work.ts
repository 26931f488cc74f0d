import { FatalError, RefusedError } from '../core/errors.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { FlowAddress, StageAddress, StageWork } from '../core/stage-work.ts';
import { isJob } from './job.ts';
import { importModule } from './load-job.ts';
import { planOnThread } from './plan/job-plan.ts';
import { homeAt, MOVE_THE_JOB, paramsAt, worksOf } from './stage-address.ts';

/** Imports a flow's module. The function that it returns builds the flow anew at each call, with the same parameters. */
export async function findFlow(address: FlowAddress): Promise<() => FlowPlan> {
  const { module } = address;
  const home = homeAt(module, async () => exported);
  if (home?.modifiedAt !== address.modifiedAt)
    throw new FatalError(`${module} has changed since the job started. Start it again, and it resumes`);
  const exported = await importModule(module, module);
  const [job, other] = new Set(
    Object.values(exported)
      .filter(isJob)
      .filter(({ name }) => name === address.job),
  );
  if (!job || other)
    throw new RefusedError(
      `${module} exports ${job ? 'more than one' : 'no'} job named '${address.job}'. ${MOVE_THE_JOB}`,
    );
  return () => planOnThread({ ...job, home }, paramsAt(address), address.place);
}

/** Builds a stage's flow again, and finds the stage by its id. */
export async function findWork(address: StageAddress): Promise<StageWork> {
  return workIn((await findFlow(address))(), address.stage);
}

export function workIn(flow: FlowPlan, stage: string): StageWork {
  const work = worksOf(flow).get(stage);
  if (work) return work;
  throw new RefusedError(
    'the flow has no such stage when it is built again. build() must give the same flow each time',
  );
}
