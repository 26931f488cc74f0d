import type { ComponentChildren, VNode } from 'preact';
import { useAction } from '../data/use-action.ts';
import { Failure } from './notice.tsx';

interface Props {
  /** Of the button that submits it. */
  label: string;
  submit: (values: FormData) => Promise<void>;
  cancel?: () => void;
  /** The fields, which may mark what the last failure names. */
  children: (failure: Error | undefined) => ComponentChildren;
}

/** Keeps what was typed when it is refused, and says why. */
export function Form({ label, submit, cancel, children }: Props): VNode {
  const action = useAction();
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const values = new FormData(event.currentTarget);
        action.run(() => submit(values));
      }}
    >
      {children(action.error)}
      <Failure error={action.error} />
      <div class="row buttons">
        {cancel && (
          <button type="button" onClick={cancel}>
            Cancel
          </button>
        )}
        {/* A button that is `disabled` would lose the keyboard's focus. */}
        <button class="primary" aria-disabled={action.isBusy}>
          {label}
        </button>
      </div>
    </form>
  );
}
