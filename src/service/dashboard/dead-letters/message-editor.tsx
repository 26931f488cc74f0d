import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

import { Card } from '../ui/card.tsx';
import { Form } from '../ui/form.tsx';
import { toast } from '../ui/toasts.tsx';
import { isPlainText, jsonOf, messageOfJson } from './message-text.ts';

interface Props {
  title: string;
  message: unknown;
  /** Absent if the message can't be changed. */
  save?: ((message: unknown) => Promise<unknown>) | undefined;
  /** Called when a correction is begun. What it returns is called when that is saved or given up. */
  onEditing?: () => () => void;
}

/** A message as text, and a way to correct it. */
export function MessageEditor({ title, message, save, onEditing }: Props): VNode {
  const [draft, setDraft] = useState<{ text: string; isJson: boolean }>();

  const shown = isPlainText(message) ? { text: message, isJson: false } : { text: jsonOf(message), isJson: true };
  const [box, button] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLButtonElement>(null)];
  const wasEditing = useRef(false);
  const isEditing = draft !== undefined;
  useLayoutEffect(() => {
    if (isEditing === wasEditing.current) return;
    wasEditing.current = isEditing;
    (isEditing ? box : button).current?.focus();
  }, [isEditing]);
  useLayoutEffect(() => (isEditing ? onEditing?.() : undefined), [isEditing]);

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
  const submit = async (): Promise<void> => {
    await save(draft.isJson ? messageOfJson(draft.text) : draft.text);
    toast({ text: 'The correction is saved. Replay the letter to send it on.', tone: 'good' });
    setDraft(undefined);
  };
  const tools = draft.isJson ? (
    <span class="muted">As JSON</span>
  ) : (
    <button onClick={() => setDraft({ text: jsonOf(draft.text), isJson: true })}>Edit as JSON</button>
  );
  return (
    <Card title={title} tools={tools}>
      <div class="padded">
        <Form label="Save" submit={submit} cancel={() => setDraft(undefined)}>
          {() => (
            <textarea
              ref={box}
              aria-label={title}
              rows={Math.min(24, draft.text.split('\n').length + 2)}
              spellcheck={false}
              autocapitalize="off"
              value={draft.text}
              onInput={({ currentTarget }) => setDraft({ ...draft, text: currentTarget.value })}
            />
          )}
        </Form>
      </div>
    </Card>
  );
}
