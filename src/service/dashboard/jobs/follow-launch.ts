import type { Launch } from '../../http/api-types.ts';
import { go, linkTo } from '../data/route.ts';
import { EXECUTION_STATUSES } from '../text/statuses.ts';
import type { Label } from '../ui/tone.ts';

/** Leads to the execution that a launch has started, and says what came of it. Throws if nothing will run. */
export function followLaunch(job: string, launch: Launch): Label {
  if (launch.status === 'queued') return { text: `${job} is queued: ${launch.reason}`, tone: 'warn' };
  if (launch.status === 'started') {
    go(linkTo(['executions', launch.execution]));
    return { text: `${job} has started.`, tone: 'good' };
  }
  const { completedBefore, status, error } = launch.summary;
  if (completedBefore)
    throw new Error(
      `${job} has already completed with these parameters, so nothing was run. To do the work again, launch a new instance.`,
    );
  throw new Error(error?.message ?? `${job} did not start: ${EXECUTION_STATUSES[status].text}.`);
}
