import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../data/use-action.ts';
import { Card } from '../ui/card.tsx';
import { Failure } from '../ui/notice.tsx';
import { toast } from '../ui/toasts.tsx';
import { isPlainText, jsonOf, messageOfJson } from './message-text.ts';

interface Props {
  title: string;
  message: unknown;
  /** Absent if the message can't be changed. */
  save?: ((message: unknown) => Promise<unknown>) | undefined;
  /** Hears when a correction is begun, and when it is saved or given up. */
  onEditing?: (isEditing: boolean) => void;
}

/** A message as text, and a way to correct it. */
export function MessageEditor({ title, message, save, onEditing }: Props): VNode {
  const [draft, setDraft] = useState<{ text: string; isJson: boolean }>();
  const action = useAction();
  const shown = isPlainText(message) ? { text: message, isJson: false } : { text: jsonOf(message), isJson: true };
  const [box, button] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLButtonElement>(null)];
  const wasEditing = useRef(false);
  const isEditing = draft !== undefined;
  useLayoutEffect(() => {
    if (isEditing === wasEditing.current) return;
    wasEditing.current = isEditing;
    onEditing?.(isEditing);
    (isEditing ? box : button).current?.focus();
  }, [isEditing]);

  if (!draft || !save) {
    return (
      <Card
        title={title}
        tools={
          save && (
            <button ref={button} onClick={() => setDraft(shown)}>
              Correct
            </button>
          )
        }
      >
        <div class="padded">
          <pre class="text-block" tabIndex={0}>
            {shown.text}
          </pre>
        </div>
      </Card>
    );
  }
  const submit = (event: Event): void => {
    event.preventDefault();
    action.run(async () => {
      await save(draft.isJson ? messageOfJson(draft.text) : draft.text);
      toast({ text: 'The correction is saved. Replay the letter to send it on.', tone: 'good' });
      setDraft(undefined);
    });
  };
  return (
    <Card title={title} tools={<span class="muted">{draft.isJson ? 'As JSON' : 'As text'}</span>}>
      <form class="padded stack" onSubmit={submit}>
        <textarea
          ref={box}
          aria-label={title}
          rows={Math.min(24, draft.text.split('\n').length + 2)}
          spellcheck={false}
          autocapitalize="off"
          value={draft.text}
          onInput={({ currentTarget }) => setDraft({ ...draft, text: currentTarget.value })}
        />
        <Failure error={action.error} />
        <div class="row buttons">
          {!draft.isJson && (
            <button type="button" class="quiet" onClick={() => setDraft({ text: jsonOf(draft.text), isJson: true })}>
              Edit as JSON
            </button>
          )}
          <button type="button" onClick={() => setDraft(undefined)}>
            Cancel
          </button>
          <button class="primary" aria-disabled={action.isBusy}>
            Save
          </button>
        </div>
      </form>
    </Card>
  );
}
