import type { VNode } from 'preact';
import type { Execution, Job, Launch } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';
import { followLaunch } from '../jobs/follow-launch.ts';
import { LaunchButton } from '../jobs/launch.tsx';
import { ActionButton } from '../ui/action-button.tsx';

/** `job` is absent if this service doesn't have it, and so can't start it. */
export function ExecutionActions({ execution, job }: { execution: Execution; job: Job | undefined }): VNode | null {
  const { id, status, params, withheld } = execution;
  const ask = <Reply,>(verb: string): Promise<Reply> => send(addressOf(['executions', id, verb]));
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
  const again = job && <LaunchButton job={job.name} params={params} />;
  if (status !== 'failed' && status !== 'stopped' && status !== 'interrupted')
    return (job?.kind !== 'polling' && again) || null;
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
      {/* Secrets are not stored, so they must be typed again. The same parameters then resume the same work. */}
      {withheld?.length
        ? again
        : job && (
            <ActionButton
              label="Resume"
              kind="primary"
              act={async () => followLaunch(job.name, await ask<Launch>('resume'))}
            />
          )}
    </>
  );
}
