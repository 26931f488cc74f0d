import { RefusedError } from '../../core/errors.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { Store } from '../../core/store.ts';
import type { LetterSource } from '../../engine/dead-letter.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { type GivenAgain, launchOf } from '../history/launch.ts';
import { latestInstance } from '../instance.ts';
import type { Job } from '../job.ts';
import { subjectOf, validateParams, withScheduled } from '../params.ts';
import { consolidatingFlow } from '../partitions/consolidation.ts';
import { CONSOLIDATION, loadDivision, unitOfPartition } from '../partitions/stored-plan.ts';
import { JobPlan, WHOLE_JOB } from '../plan/job-plan.ts';
import { loadPartStates, outcomeOf, unitOfStep } from '../plan/part-state.ts';
import type { Unit } from '../plan/run-flow.ts';

/** The flow that made a letter, as its module has it now. */
export interface LetterFlow {
  flow: FlowPlan;
  unit: Unit;
  job: Job;
  /** Those that the job and the step hold while the flow runs. */
  locks: string[];
}

/** Refuses an instance that can't take a replay. `record` is its last execution. The caller has its job's lease. */
export async function letterFlowOf(
  store: Store,
  source: LetterSource,
  record: ExecutionRecord,
  given: GivenAgain,
): Promise<LetterFlow> {
  const { scheduledAt } = record;
  const { job, params: launched } = await launchOf(record, given);
  const params = await validateParams(job, withScheduled(job, launched, scheduledAt));
  if (subjectOf(job, params, scheduledAt) !== record.subject)
    throw new RefusedError(`these parameters name another instance of ${job.name} than the one that made the letter`);
  const plan = new JobPlan(job, params, scheduledAt);
  if (plan.isPolling !== (source.isPolling ?? false))
    throw new RefusedError(
      `${job.name} ${plan.isPolling ? 'polls now, but did not' : 'no longer polls, as it did'} when it made the letter`,
    );

  const latest = await latestInstance(store.state, record.subject);
  const current = latest?.id === record.instance ? latest : undefined;
  const whole = {
    subject: record.subject,
    instance: record.instance,
    markerName: current?.markerName ?? `${record.subject}/${record.instance}`,
  };
  const states = await loadPartStates(store.state, record.instance);
  const step = source.step ?? WHOLE_JOB;
  const state = states.get(step);
  const unit = unitOfStep(whole, state ?? { name: step, round: 0 });
  if (!`${source.instance}/`.startsWith(`${unit.instance}/`)) throw superseded(`the step '${step}' has run anew`);

  const isComplete =
    step === WHOLE_JOB ? (current ? current.completed : record.status === 'completed') : state?.status === 'completed';
  if (!isComplete) {
    const what = step === WHOLE_JOB ? job.name : `the step '${step}'`;
    if (!current || current.abandoned) throw superseded(`${what} was given up before its end`);
    if (state?.status === 'handled') throw superseded(`${what} failed, and the plan has gone on without it`);
    if (!plan.isPolling)
      throw new RefusedError(`${what} has not completed. Run the job again to its end, and then replay`);
  }
  const { subject, instance } = source;
  const flow = plan.flowOf(step, (name) => outcomeOf(states.get(name)));
  const division =
    instance === unitOfPartition(unit, CONSOLIDATION).instance && (await loadDivision(store.state, unit));
  return {
    flow: division ? consolidatingFlow(flow, unit, division, []) : flow,
    unit: { subject, instance, markerName: subject + unit.markerName.slice(unit.subject.length) },
    job,
    locks: [
      ...plan.locks,
      ...(plan.steps.find(({ name }) => name === step)!.settings.lock ?? job.stepDefaults.lock ?? []),
    ],
  };
}

function superseded(what: string): RefusedError {
  return new RefusedError(`${what}, so there is no run to replay into. Export the letter, or discard it`);
}
