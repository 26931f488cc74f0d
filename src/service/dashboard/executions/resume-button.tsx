import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Execution, Launch } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';
import { followLaunch } from '../jobs/follow-launch.ts';
import type { ParamField } from '../jobs/param-fields.ts';
import { ParamInput, paramsIn } from '../jobs/param-input.tsx';
import { ActionButton } from '../ui/action-button.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Form } from '../ui/form.tsx';
import { toast } from '../ui/toasts.tsx';
import type { Label } from '../ui/tone.ts';

/** Asks first for the parameters that history doesn't keep, if there are any. */
export function ResumeButton({ execution: { id, job, withheld = [] } }: { execution: Execution }): VNode {
  const [isOpen, setOpen] = useState(false);
  const close = (): void => setOpen(false);
  const resume = async (params?: Record<string, string>): Promise<Label> =>
    followLaunch(job, await send<Launch>(addressOf(['executions', id, 'resume']), { params }));
  if (withheld.length === 0) return <ActionButton label="Resume" kind="primary" act={resume} />;

  const fields = withheld.map((name): ParamField => ({ name, type: 'password', isRequired: true }));
  return (
    <>
      <button class="primary" onClick={() => setOpen(true)}>
        Resume…
      </button>
      {isOpen && (
        <Dialog title={`Resume ${job}`} onClose={close}>
          <p class="muted">Secrets are never stored, so these must be given again.</p>
          <Form
            label="Resume"
            cancel={close}
            submit={(values) => resume(paramsIn(values, fields)).then(toast).then(close)}
          >
            {(failure) => fields.map((field) => <ParamInput key={field.name} field={field} failure={failure} />)}
          </Form>
        </Dialog>
      )}
    </>
  );
}
