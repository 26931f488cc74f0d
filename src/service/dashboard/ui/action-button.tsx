import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useAction } from '../data/use-action.ts';
import { Dialog } from './dialog.tsx';
import { Failure } from './notice.tsx';
import { toast } from './toasts.tsx';
import type { Label } from './tone.ts';

interface Props {
  label: string;
  /** Gives what to tell the user. A plain text is good news. */
  act: () => Promise<string | Label>;
  /** Asked first. */
  confirm?: { question: string; consequence: string };
  kind?: 'primary' | 'danger';
}

export function ActionButton({ label, act, confirm, kind }: Props): VNode {
  const [isAsking, setAsking] = useState(false);
  const action = useAction();
  const start = (): void =>
    action.run(async () => {
      try {
        const news = await act();
        toast(typeof news === 'string' ? { text: news, tone: 'good' } : news);
        setAsking(false);
      } catch (error) {
        if (isAsking) throw error;
        toast({ text: (error as Error).message, tone: 'bad' });
      }
    });
  // A button that is `disabled` would lose the keyboard's focus.
  return (
    <>
      <button class={kind} aria-disabled={action.isBusy} onClick={confirm ? () => setAsking(true) : start}>
        {label}
      </button>
      {confirm && isAsking && (
        <Dialog title={confirm.question} onClose={() => setAsking(false)}>
          <p>{confirm.consequence}</p>
          <Failure error={action.error} />
          <div class="row buttons">
            <button onClick={() => setAsking(false)}>Cancel</button>
            <button class={kind === 'danger' ? 'destroy' : 'primary'} aria-disabled={action.isBusy} onClick={start}>
              {label}
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}
