import { RefusedError } from '../core/errors.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { shardsOf } from '../core/shards.ts';
import type { Job } from '../jobs/job.ts';
import { type GivenParams, missingParams, subjectOf, validateParams } from '../jobs/params.ts';
import { JobPlan } from '../jobs/plan/job-plan.ts';
import { labelOf, labelsAtStart } from '../jobs/plan/placement.ts';
import type { Notify } from '../jobs/schedule/notify.ts';
import type { Recurrence } from '../jobs/schedule/recurrence.ts';
import type { Schedule } from '../jobs/schedule/schedule.ts';
import { versionOf } from '../jobs/version.ts';
import type { ServedJob } from './service.ts';

/** What this replica's module makes of one set of parameters. */
export interface Built {
  subject: string;
  isPolling: boolean;
  version: string;
  shards: string[];
  /** Those that it needs to start, and those that any of its steps asks for. */
  labels: string[];
  allLabels: string[];
}

/** A job, and what this replica has found out by building it. */
export class Entry {
  readonly job: Job;
  readonly schedule: Schedule | undefined;
  readonly notify: Notify | undefined;
  /** Why it can't run here by itself. */
  error: ErrorReport | undefined;
  /** The parameters without which it can't be built, and which only a launch can give. */
  needs: string[] = [];
  /** If it polls: the subject of the instance that the service keeps going. */
  pollingSubject: string | undefined;
  /** As its next run would be, if that needs no launch. */
  built: Built | undefined;
  readonly #resultsAt: string | undefined;

  constructor(job: Job, notify: Notify | undefined, resultsAt: string | undefined) {
    const { schedule } = job;
    this.job = job;
    this.#resultsAt = resultsAt;
    this.schedule = schedule && {
      ...schedule,
      times: schedule.times && remembering(schedule.times),
      maxAttempts: job.restartable ? schedule.maxAttempts : 1,
    };
    this.notify = job.notify ?? notify;
  }

  get kind(): ServedJob['kind'] {
    return this.schedule?.times ? 'scheduled' : this.pollingSubject === undefined ? 'manual' : 'polling';
  }

  /** Builds it as its next run would. */
  async examine(now: number): Promise<void> {
    try {
      const next = this.schedule?.times && (this.schedule.times(now) ?? now);
      const given = this.schedule?.paramsAt(next ?? now) ?? {};
      this.needs = next === undefined ? await missingParams(this.job, given) : [];
      const built = this.needs.length === 0 ? await this.build(given, next) : undefined;
      if (built?.isPolling && this.schedule?.hasOwnParams)
        throw new RefusedError(
          'it polls, and so has one cursor for all of its times. schedule.params must not be a function',
        );
      this.pollingSubject = built?.isPolling ? built.subject : undefined;
      this.built = built;
      this.error = undefined;
    } catch (error) {
      this.error = reportOf(error);
    }
  }

  /** Throws what a launch with these parameters would be refused for, before it looks at the store. */
  async build(given: GivenParams, time?: number): Promise<Built> {
    const params = await validateParams(this.job, given);
    const scheduledAt = time === undefined ? undefined : new Date(time);
    const plan = new JobPlan(this.job, params, scheduledAt);
    const { isPolling, onlyFlow, previews, steps } = plan;
    return {
      subject: subjectOf(this.job, params, isPolling ? undefined : scheduledAt),
      isPolling,
      version: versionOf(previews.values(), this.#resultsAt),
      shards: onlyFlow ? shardsOf(onlyFlow) : [],
      labels: labelsAtStart(plan),
      allLabels: steps.flatMap((step) => labelOf(plan, step) ?? []),
    };
  }
}

/** The service asks for the same time each second. */
function remembering(times: Recurrence): Recurrence {
  let last: { after: number; time: number | undefined } | undefined;
  return (after) => {
    if (!last || after < last.after || after >= (last.time ?? Infinity)) last = { after, time: times(after) };
    return last.time;
  };
}
