import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { JobDetail, Launch } from '../../http/api-types.ts';
import { Refusal, send } from '../data/request.ts';
import { addressOf } from '../data/route.ts';
import { useAction } from '../data/use-action.ts';
import { useLive } from '../data/use-live.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { Failure } from '../ui/notice.tsx';
import { toast } from '../ui/toasts.tsx';
import { followLaunch } from './follow-launch.ts';
import { fieldsOf, paramsOfLines } from './param-fields.ts';
import { PARAM, ParamInput } from './param-input.tsx';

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
  const action = useAction();
  const fields = fieldsOf(job.params);
  const issues = action.error instanceof Refusal ? action.error.issues : [];

  const launch = async (form: FormData): Promise<void> => {
    const params = fields
      ? Object.fromEntries(
          fields
            .map(({ name }) => [name, form.get(PARAM + name) as string] as const)
            .filter(([, value]) => value !== ''),
        )
      : paramsOfLines(form.get('lines') as string);
    const launched = await send<Launch>(addressOf(['jobs', job.name, 'launch']), {
      params,
      newInstance: form.has('new'),
    });
    toast(followLaunch(job.name, launched));
    close();
  };

  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        action.run(() => launch(form));
      }}
    >
      {fields?.map((field) => (
        <ParamInput
          key={field.name}
          field={field}
          initial={field.type === 'password' ? undefined : initial[field.name]}
          issue={issues.find(({ path }) => path === `params.${field.name}`)?.message}
        />
      ))}
      {fields?.length === 0 && <p class="muted">This job takes no parameters.</p>}
      {!fields && (
        <div class="field">
          <label for="lines">
            Parameters <small>name=value, one a line, if the job takes any</small>
          </label>
          <textarea
            id="lines"
            name="lines"
            rows={4}
            spellcheck={false}
            defaultValue={Object.entries(initial)
              .map((param) => param.join('='))
              .join('\n')}
          />
        </div>
      )}
      {job.kind !== 'polling' && (
        <div class="field">
          <label class="row">
            <input type="checkbox" name="new" /> Start a new instance
          </label>
          <small>
            Does all the work again, even if it was done with these parameters. Otherwise unfinished work is resumed.
          </small>
        </div>
      )}
      <Failure error={action.error} />
      <div class="row buttons">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button class="primary" aria-disabled={action.isBusy}>
          Launch
        </button>
      </div>
    </form>
  );
}
