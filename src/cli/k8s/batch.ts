import { RefusedError } from '../../core/errors.ts';
import { inputsOf } from '../../core/plan.ts';
import { isSecretName, redact } from '../../core/secrets.ts';
import { subjectOf } from '../../jobs/params.ts';
import { refuseInPods } from '../../jobs/partitions/pod.ts';
import type { JobPlan } from '../../jobs/plan/job-plan.ts';
import { EXIT, exitCodeOf } from '../exit-codes.ts';
import { cronSpecOf } from './cron.ts';
import { objectName } from './names.ts';
import { CONTAINER, labelsOf, type Manifest, objectOf, podTemplate, type Workload } from './pod-template.ts';
import type { SurveyedJob } from './survey.ts';

type Params = Readonly<Record<string, string>>;

/** Kubernetes' own default. */
const RETRIES = 6;

/** Each instance has a name of its own, so that applying its Job twice makes one. */
export function batchName({ plan: { job, params } }: SurveyedJob, given: Params, isCron: boolean): string {
  if (isCron) return objectName(job.name, [job.name, ...pairsOf(given).toSorted()].join('\n'));
  return objectName(job.name, subjectOf(job, job.schedule?.hasOwnParams ? given : params));
}

export function jobOf(workload: Workload, surveyed: SurveyedJob, params: Params): Manifest {
  const { job } = surveyed.plan;
  if (job.schedule?.hasOwnParams) {
    // They would be those of the moment at which each pod starts.
    const open = Object.keys(job.schedule.paramsAt(Date.now())).find((name) => !(name in params));
    if (open)
      throw new RefusedError(`the parameter '${open}' depends on the time. For a Job, give it as ${open}=VALUE`);
  }
  return objectOf('batch/v1', 'Job', workload, jobSpec(workload, surveyed, params, undefined));
}

export function cronJobOf(workload: Workload, surveyed: SurveyedJob, params: Params): Manifest {
  const { job } = surveyed.plan;
  return objectOf('batch/v1', 'CronJob', workload, {
    ...cronSpecOf(job),
    jobTemplate: { spec: jobSpec(workload, surveyed, params, job.schedule!.maxAttempts) },
  });
}

/** `attempts` is given for a CronJob. */
function jobSpec(workload: Workload, { plan, missing }: SurveyedJob, params: Params, attempts?: number): Manifest {
  if (missing[0]) throw new RefusedError(`the parameter '${missing[0]}' is missing: give it as ${missing[0]}=VALUE`);
  refusePause(plan);
  const pods = podsFor(plan, workload.pods);
  const isIndexed = pods > 1;
  const retries = attempts === undefined ? RETRIES : attempts - 1;
  const fromLabel = (name: string, label: string): Manifest => ({
    name,
    valueFrom: { fieldRef: { fieldPath: `metadata.labels['batch.kubernetes.io/${label}']` } },
  });
  const onExit = (action: string, values: number[]): Manifest => ({
    action,
    onExitCodes: { containerName: CONTAINER, operator: 'In', values },
  });
  return {
    // When one index has used up its retries the others go on, as partitions do.
    ...(isIndexed
      ? { completionMode: 'Indexed', completions: pods, parallelism: pods, backoffLimitPerIndex: retries }
      : { backoffLimit: retries }),
    ttlSecondsAfterFinished: workload.ttl,
    podFailurePolicy: {
      rules: [
        { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] },
        onExit('FailJob', [EXIT.refused]),
        onExit('Ignore', [EXIT.elsewhere, exitCodeOf('stopped', 'SIGINT'), exitCodeOf('stopped', 'SIGTERM')]),
      ],
    },
    template: podTemplate(workload, labelsOf(workload, 'job'), {
      args: [
        'pod',
        '--launch=$(JOB_UID)',
        ...(isIndexed ? [`--pods=${pods}`] : []),
        ...(attempts ? ['--cron-job=$(JOB_NAME)'] : []),
        ...(workload.newInstance ? ['--new-instance'] : []),
      ],
      pairs: pairsOf(params),
      env: [fromLabel('JOB_UID', 'controller-uid'), ...(attempts ? [fromLabel('JOB_NAME', 'job-name')] : [])],
      spec: { restartPolicy: 'Never' },
    }),
  };
}

export function refusePause({ hasPause, job }: JobPlan): void {
  if (hasPause)
    throw new RefusedError(
      `${job.name} has a pause, which a Job's next pod would go past with nobody's consent. Serve it, with --kind deployment`,
    );
}

/** By default, one for each partition of the first step that has any, if their number is known and pods can share them. */
function podsFor(plan: JobPlan, wanted: number | undefined): number {
  if (wanted === 1) return 1;
  const partitions = [...plan.previews.values()].flatMap(inputsOf).find((input) => input.partitions)?.partitions;
  try {
    refuseInPods(plan);
  } catch (error) {
    if (wanted) throw error;
    return 1;
  }
  const mayHaveMore = plan.steps.some(({ name, work }) => work.flow && !plan.previews.has(name));
  if (wanted && !partitions && !mayHaveMore)
    throw new RefusedError(`${plan.job.name} has no partitions, so ${wanted} pods would have nothing to share`);
  return wanted ?? (partitions?.values ? Object.keys(partitions.values).length + 1 : partitions?.count) ?? 1;
}

function pairsOf(params: Params): string[] {
  return Object.entries(params).map(([name, value]) => {
    if (isSecretName(name) || redact(value) !== value)
      throw new RefusedError(`the parameter '${name}' has a secret, which a manifest would show. Read it with env()`);
    return `${name}=${value}`;
  });
}
