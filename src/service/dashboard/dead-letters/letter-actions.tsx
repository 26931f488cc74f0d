import type { VNode } from 'preact';
import type { Discarded, Replayed } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { counted } from '../text/format.ts';
import { ActionButton } from '../ui/action-button.tsx';
import type { Label } from '../ui/tone.ts';
import { discardNews, replayNews } from './news.ts';

interface Props {
  /** Which letters are meant, as the API takes it: one choice for each job. */
  choices: { job: string; [filter: string]: unknown }[];
  count: number;
  /** Set if they are more than the user has seen, so that a replay too is confirmed. */
  isAll?: boolean;
  /** Why a replay was turned down, if the user may overrule that. */
  risk?: string | undefined;
  /** Called after a request that has left none of them dead. */
  onGone?: () => void;
}

export function LetterActions({ choices, count, isAll, risk, onGone }: Props): VNode {
  const what = count === 1 ? 'this dead letter' : counted(count, 'dead letter');
  const ask = async <Reply,>(verb: string, isGone: (reply: Reply) => boolean, force?: true): Promise<Reply[]> => {
    const replies: Reply[] = [];
    for (const choice of choices) replies.push(await send<Reply>(`dead-letters/${verb}`, { ...choice, force }));
    if (replies.every(isGone)) onGone?.();
    return replies;
  };
  const replay = async (force?: true): Promise<Label> =>
    replayNews(await ask<Replayed>('replay', ({ failed, refused }) => failed + refused === 0, force));
  return (
    <>
      <ActionButton
        label={isAll ? 'Discard all' : 'Discard'}
        kind="danger"
        confirm={{
          question: `Discard ${what}?`,
          consequence: 'What is discarded is gone for good, and never reaches its sink.',
        }}
        act={async () => discardNews(await ask<Discarded>('discard', ({ replaying }) => replaying === 0))}
      />
      <ActionButton
        label={isAll ? 'Replay all' : 'Replay'}
        kind={isAll ? undefined : 'primary'}
        confirm={
          isAll
            ? {
                question: `Replay ${what}?`,
                consequence: 'Each goes back to the stage where it failed. One that fails again stays a dead letter.',
              }
            : undefined
        }
        act={() => replay()}
      />
      {risk && (
        <ActionButton
          label="Replay anyway"
          kind="danger"
          confirm={{ question: `Force the replay of ${what}?`, consequence: risk }}
          act={() => replay(true)}
        />
      )}
    </>
  );
}
