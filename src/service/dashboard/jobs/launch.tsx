import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { JobDetail, Launch } from '../../http/api-types.ts';
import { send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';

import { useLive } from '../data/use-live.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Form } from '../ui/form.tsx';
import { Loaded } from '../ui/loaded.tsx';

import { toast } from '../ui/toasts.tsx';
import { followLaunch } from './follow-launch.ts';
import { fieldsOf, paramsOfLines } from './param-fields.ts';
import { ParamInput, paramsIn } from './param-input.tsx';

interface Props {
  job: string;
  /** Those of an earlier execution, to start from. */
  params?: Record<string, string>;
}

export function LaunchButton({ job, params }: Props): VNode {
  const [isOpen, setOpen] = useState(false);
  const detail = useLive<JobDetail>(isOpen ? addressOf(['jobs', job]) : undefined, Infinity);
  const close = (): void => setOpen(false);
  return (
    <>
      <button class={params ? undefined : 'primary'} onClick={() => setOpen(true)}>
        {params ? 'Launch again…' : 'Launch…'}
      </button>
      {/* It opens with its fields there, so that the first takes the focus. */}
      {isOpen && (detail.data ?? detail.error) && (
        <Dialog title={`Launch ${job}`} onClose={close}>
          <Loaded live={detail}>{(data) => <LaunchForm job={data} initial={params ?? {}} close={close} />}</Loaded>
        </Dialog>
      )}
    </>
  );
}

function LaunchForm({
  job,
  initial,
  close,
}: {
  job: JobDetail;
  initial: Record<string, string>;
  close: () => void;
}): VNode {
  const fields = fieldsOf(job.params);
  const launch = async (values: FormData): Promise<void> => {
    const params = fields ? paramsIn(values, fields) : paramsOfLines(values.get('lines') as string);
    const body = { params, newInstance: values.has('new') };
    toast(followLaunch(job.name, await send<Launch>(addressOf(['jobs', job.name, 'launch']), body)));
    close();
  };
  const lines = Object.entries(initial).map((param) => param.join('='));
  return (
    <Form label="Launch" submit={launch} cancel={close}>
      {(failure) => (
        <>
          {fields?.map((field) => (
            <ParamInput key={field.name} field={field} initial={initial[field.name]} failure={failure} />
          ))}
          {fields?.length === 0 && <p class="muted">This job takes no parameters.</p>}
          {!fields && (
            <div class="field">
              <label for="lines">
                Parameters <small>name=value, one a line</small>
              </label>
              <textarea id="lines" name="lines" rows={4} spellcheck={false} defaultValue={lines.join('\n')} />
            </div>
          )}
          {job.kind !== 'polling' && (
            <div class="field">
              <label class="row">
                <input type="checkbox" name="new" /> Start a new instance
              </label>
              <small>
                Does all the work again, even if it was done with these parameters. Otherwise unfinished work is
                resumed.
              </small>
            </div>
          )}
        </>
      )}
    </Form>
  );
}
