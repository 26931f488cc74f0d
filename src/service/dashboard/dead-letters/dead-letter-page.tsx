import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DeadLetter } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf, linkTo } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { Facts } from '../ui/facts.tsx';
import { Heading } from '../ui/heading.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Paged } from '../ui/pager.tsx';
import { ReportedError } from '../ui/reported-error.tsx';
import { Exact } from '../ui/time.tsx';
import { LetterActions } from './letter-actions.tsx';
import { MessageEditor } from './message-editor.tsx';

export function DeadLetterPage({ job, id }: { job: string; id: string }): VNode {
  const address = addressOf(['dead-letters', job, id]);
  const [isSettled, setSettled] = useState(false);
  // It is asked for again only after an action, and not after one that removes it.
  const live = useLive<DeadLetter>(isSettled ? undefined : address, Infinity);
  const [editors, setEditors] = useState(0);
  const onEditing = (isEditing: boolean): void => setEditors((open) => open + (isEditing ? 1 : -1));
  const leave = (): void => {
    setSettled(true);
    location.replace(linkTo(['dead-letters'], { job }));
  };
  const saver = (part?: number) => (message: unknown) => send(address, { message, part }, 'PUT');

  return (
    <Loaded live={live}>
      {(letter) => (
        <>
          <Heading title="Dead letter" about={letter.place}>
            {/* A replay would send the message as it is stored, not as it is being corrected. */}
            {editors === 0 && <LetterActions letters={[letter]} onDone={leave} />}
          </Heading>
          <ReportedError title={`${letter.error.name} at ${letter.stage}`} error={letter.error} />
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
