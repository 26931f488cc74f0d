import { type Inbound, inboundOf } from '../../core/inbound.ts';
import { inputsOf } from '../../core/plan.ts';
import type { Job } from '../../jobs/job.ts';
import { validateParams } from '../../jobs/params.ts';
import { JobPlan } from '../../jobs/plan/job-plan.ts';
import type { Service } from '../service.ts';

/** The webhooks that a job reads with its schedule's parameters, or with none. One that can't be built so has none. */
export async function inboundsOf(job: Job): Promise<Inbound[]> {
  try {
    const now = new Date();
    const params = await validateParams(job, job.schedule?.paramsAt(now.getTime()) ?? {});
    const flows = [...new JobPlan(job, params, job.schedule && now).previews.values()];
    return flows.flatMap(inputsOf).flatMap(({ source }) => inboundOf(source) ?? []);
  } catch {
    return [];
  }
}

export async function findInbounds({ definitions, log }: Service): Promise<Inbound[]> {
  const inbounds = new Map<string, Inbound>();
  for (const job of definitions.values()) {
    for (const inbound of await inboundsOf(job)) {
      if (!inbounds.has(inbound.name)) inbounds.set(inbound.name, inbound);
      else log.warn({ job: job.name }, `the webhook '${inbound.name}' is declared twice, and has the first's options`);
    }
  }
  return [...inbounds.values()];
}
