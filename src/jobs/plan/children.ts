import { messageOf, RefusedError } from '../../core/errors.ts';
import { subjectOf, validateParams, withScheduled } from '../params.ts';
import { building, JobPlan, withNoOutcomes } from './job-plan.ts';

/** Far more than a real plan has. A job that runs itself would have no end. */
export const DEEPEST = 16;

/** A job's plan, and those of the jobs that it runs as steps, by their steps. */
export interface PlanTree {
  plan: JobPlan;
  /** Without those whose parameters depend on an outcome. */
  children: Map<string, PlanTree>;
}

/** Builds the jobs that a plan runs as steps, so that what is wrong with them is refused before anything runs. */
export async function treeOf(plan: JobPlan, depth: number = 0): Promise<PlanTree> {
  if (depth > DEEPEST) throw new RefusedError(`jobs run each other as steps more than ${DEEPEST} deep`);
  const children = new Map<string, PlanTree>();
  for (const {
    name,
    work: { child },
  } of plan.steps) {
    if (!child) continue;
    const label = `step('${name}')`;
    const given = withNoOutcomes((outcomes) => building(label, () => child.params(plan.earlierThan(name, outcomes))));
    if (!given) continue;
    try {
      const params = await validateParams(child.job, withScheduled(child.job, given, plan.scheduledAt));
      const inner = new JobPlan(child.job, params, plan.scheduledAt);
      refuseAsStep(inner);
      children.set(name, await treeOf(inner, depth + 1));
    } catch (error) {
      throw depth > 0 ? error : new RefusedError(`${label}: ${messageOf(error)}`);
    }
  }
  const tree = { plan, children };
  refuseRivals(tree);
  return tree;
}

/** An instance runs in one place at a time, so each of two such steps would find the other in its way. */
function refuseRivals({ plan, children }: PlanTree): void {
  const earlier = new Map<string, string[]>();
  for (const [name, child] of children) {
    for (const [subject, job] of subjectsIn(child)) {
      const steps = earlier.get(subject) ?? [];
      const rival = steps.find((other) => plan.runSideBySide(other, name));
      if (rival !== undefined)
        throw new RefusedError(
          `'${rival}' and '${name}' would run ${job} with the same parameters at once. Run it in one step, before both, or give them different params`,
        );
      earlier.set(subject, [...steps, name]);
    }
  }
}

/** With the name of its job, for the tree's own job and each one inside it. */
function subjectsIn({ plan: { job, params }, children }: PlanTree): [subject: string, job: string][] {
  return [[subjectOf(job, params), job.name], ...[...children.values()].flatMap(subjectsIn)];
}

export function refuseAsStep({ isPolling, hasPause, job }: JobPlan): void {
  if (isPolling) throw new RefusedError(`${job.name} polls, and so would never end. It can't be a step`);
  if (hasPause)
    throw new RefusedError(`${job.name} has a pause, so it can't be a step. Put the pause in the plan that runs it`);
}
