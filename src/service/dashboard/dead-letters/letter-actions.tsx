import type { VNode } from 'preact';
import type { Discarded, Replayed } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { counted } from '../text/format.ts';
import { ActionButton } from '../ui/action-button.tsx';
import type { Label } from '../ui/tone.ts';

interface Props {
  letters: readonly { job: string; id: string }[];
  /** Called when they have been replayed or discarded. */
  onDone: () => void;
}

export function LetterActions({ letters, onDone }: Props): VNode {
  const what = letters.length === 1 ? 'this dead letter' : counted(letters.length, 'dead letter');
  const ask = async <Reply,>(verb: string): Promise<Reply[]> => {
    const replies: Reply[] = [];
    for (const job of new Set(letters.map((letter) => letter.job))) {
      const ids = letters.filter((letter) => letter.job === job).map(({ id }) => id);
      replies.push(await send<Reply>(`dead-letters/${verb}`, { job, ids }));
    }
    onDone();
    return replies;
  };
  return (
    <>
      <ActionButton
        label="Discard"
        kind="danger"
        confirm={{
          question: `Discard ${what}?`,
          consequence: 'What is discarded is gone for good, and never reaches its sink.',
        }}
        act={async () => discardNews(await ask('discard'))}
      />
      <ActionButton label="Replay" kind="primary" act={async () => replayNews(await ask('replay'))} />
    </>
  );
}

function discardNews(replies: Discarded[]): Label {
  return {
    text: `Discarded ${counted(
      replies.reduce((sum, { letters }) => sum + letters, 0),
      'dead letter',
    )}.`,
    tone: 'good',
  };
}

function replayNews(replies: Replayed[]): Label {
  return {
    text: `Replayed ${counted(
      replies.reduce((sum, { letters }) => sum + letters, 0),
      'dead letter',
    )}.`,
    tone: 'good',
  };
}
