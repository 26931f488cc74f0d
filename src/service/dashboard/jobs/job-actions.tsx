import type { VNode } from 'preact';
import type { Job } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';
import { ActionButton } from '../ui/action-button.tsx';
import { LaunchButton } from './launch.tsx';

export function JobActions({ job: { name, state, kind } }: { job: Job }): VNode {
  const ask = (verb: string, news: string) => async (): Promise<string> => {
    await send(addressOf(['jobs', name, verb]));
    return news;
  };
  const pause = {
    question: `Pause ${name}?`,
    consequence:
      'Its executions stop cleanly, on all replicas, and none starts until you resume the job. Nothing is lost.',
  };
  const isPaused = state === 'paused';
  return (
    <>
      {state === 'backoff' && <ActionButton label="Restart now" act={ask('resume', `${name} is restarting.`)} />}
      {/* One button for both, so that the keyboard's focus stays on it. */}
      <ActionButton
        {...(isPaused
          ? { label: 'Resume', kind: 'primary', act: ask('resume', `${name} is resumed.`) }
          : { label: 'Pause', confirm: pause, act: ask('pause', `${name} is paused.`) })}
      />
      {!isPaused && state !== 'broken' && (kind !== 'polling' || state === 'idle') && <LaunchButton job={name} />}
    </>
  );
}
