import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DeadLetter } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { Facts } from '../ui/facts.tsx';
import { Heading } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Notice } from '../ui/notice.tsx';
import { Paged } from '../ui/pager.tsx';
import { ReportedError } from '../ui/reported-error.tsx';
import { Exact } from '../ui/time.tsx';
import { LetterActions } from './letter-actions.tsx';
import { stateOf } from './letter-state.ts';
import { MessageEditor } from './message-editor.tsx';

export function DeadLetterPage({ job, id }: { job: string; id: string }): VNode {
  const address = addressOf(['dead-letters', job, id]);
  const [isSettled, setSettled] = useState(false);
  // Once it has been replayed or discarded, there is nothing to ask for.
  const live = useLive<DeadLetter>(isSettled ? undefined : address, ({ status }) =>
    status === 'replaying' ? 2000 : Infinity,
  );
  const [editors, setEditors] = useState(0);
  const onEditing = (): (() => void) => {
    setEditors((open) => open + 1);
    return () => setEditors((open) => open - 1);
  };
  const leave = (): void => {
    setSettled(true);
    location.replace(linkTo(['dead-letters'], { job }));
  };
  const saver = (part?: number): ((message: unknown) => Promise<unknown>) | undefined =>
    live.data?.status === 'dead' ? (message) => send(address, { message, part }, 'PUT') : undefined;

  return (
    <Loaded live={live}>
      {(letter) => (
        <>
          <Heading title="Dead letter" status={stateOf(letter)} about={letter.place}>
            {/* A replay would send the message as it is stored, not as it is being corrected. */}
            {editors === 0 && (
              <LetterActions
                choices={[{ job, ids: [id] }]}
                count={1}
                risk={letter.notReplayed?.includes('--force') ? letter.notReplayed : undefined}
                onGone={leave}
              />
            )}
          </Heading>
          <ReportedError title={`${letter.error.name} at ${letter.stage}`} error={letter.error} />
          {letter.notReplayed && (
            <Notice tone="warn" title="The last replay was turned down">
              <p>{letter.notReplayed}</p>
            </Notice>
          )}
          <section class="card padded" aria-label="Details">
            <Facts
              of={{
                Job: <a href={linkTo(['jobs', job])}>{job}</a>,
                Step: letter.step,
                Partition: letter.partition,
                Stage: (
                  <a href={linkTo(['dead-letters'], { job, step: letter.step, stage: letter.stage })}>{letter.stage}</a>
                ),
                Failed: <Exact time={letter.failedAt} />,
                'Failed again': letter.failedAgainAt && <Exact time={letter.failedAgainAt} />,
                Replays: letter.replays,
                Corrected: letter.correctedAt && <Exact time={letter.correctedAt} />,
                Id: <code>{id}</code>,
              }}
            />
          </section>
          <Paged items={[...(letter.causes ?? []).entries()]} size={10}>
            {(parts) =>
              parts.map(([index, { stage, error, message }]) => (
                <div key={index} class="stack">
                  <ReportedError title={`Part ${index + 1}: ${error.name} at ${stage}`} error={error} />
                  <MessageEditor
                    title={`Message of part ${index + 1}`}
                    message={message}
                    save={saver(index + 1)}
                    onEditing={onEditing}
                  />
                </div>
              ))
            }
          </Paged>
          {letter.causes ? (
            <MessageEditor title="The rest of the group" message={letter.message} />
          ) : (
            <MessageEditor title="Message" message={letter.message} save={saver()} onEditing={onEditing} />
          )}
        </>
      )}
    </Loaded>
  );
}
