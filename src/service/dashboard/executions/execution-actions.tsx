import type { VNode } from 'preact';
import type { Execution, Job } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';

import { LaunchButton } from '../jobs/launch.tsx';
import { ActionButton } from '../ui/action-button.tsx';
import { ResumeButton } from './resume-button.tsx';

/** `job` is absent if this service doesn't have it, and so can't start it. */
export function ExecutionActions({ execution, job }: { execution: Execution; job: Job | undefined }): VNode | null {
  const { id, status, params, withheld = [] } = execution;
  const ask = (verb: string): Promise<unknown> => send(addressOf(['executions', id, verb]));
  if (status === 'stopping') return null;
  if (status === 'running') {
    return (
      <ActionButton
        label="Stop"
        confirm={{
          question: `Stop this execution of ${execution.job}?`,
          consequence:
            'The work in flight commits first. It stays stopped until you resume it, and then goes on from there.',
        }}
        act={() => ask('stop').then(() => `${execution.job} was asked to stop.`)}
      />
    );
  }
  if (status !== 'failed' && status !== 'stopped' && status !== 'interrupted') {
    const known = Object.fromEntries(Object.entries(params).filter(([name]) => !withheld.includes(name)));
    return job && job.kind !== 'polling' ? <LaunchButton job={job.name} params={known} /> : null;
  }
  return (
    <>
      {job?.kind !== 'polling' && (
        <ActionButton
          label="Abandon"
          kind="danger"
          confirm={{
            question: `Abandon this work of ${execution.job}?`,
            consequence: 'What it has written stays, and the rest is never done: it can no longer be resumed.',
          }}
          act={() => ask('abandon').then(() => 'The work is abandoned.')}
        />
      )}
      {job && <ResumeButton execution={execution} />}
    </>
  );
}
