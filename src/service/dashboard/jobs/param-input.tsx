import type { VNode } from 'preact';
import { useId, useState } from 'preact/hooks';
import type { ParamField } from './param-fields.ts';

/** Keeps parameters apart from the form's own fields. */
const PARAM = 'param:';

/** A field that is left empty is not given, so that its default holds. */
export function paramsIn(values: FormData, fields: readonly ParamField[]): Record<string, string> {
  const given = fields.map(({ name }) => [name, values.get(PARAM + name) as string] as const);
  return Object.fromEntries(given.filter(([, value]) => value !== ''));
}

export function ParamInput(props: {
  field: ParamField;
  initial?: string | undefined;
  failure: Error | undefined;
}): VNode {
  const { name, type, isRequired, choices, byDefault, description } = props.field;
  const id = useId();
  const [value, setValue] = useState(props.initial ?? '');
  const common = {
    id,
    value,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => setValue(currentTarget.value),
    name: PARAM + name,
    required: isRequired,
    'aria-invalid': props.failure?.message.includes(`parameter '${name}'`),
    'aria-describedby': `${id}-note`,
  };
  return (
    <div class="field">
      <label for={id}>
        {name} {!isRequired && <small>optional</small>}
      </label>
      {choices ? (
        <select {...common}>
          <option value="">{byDefault === undefined ? '' : `Default: ${byDefault}`}</option>
          {choices.map((choice) => (
            <option key={choice}>{choice}</option>
          ))}
        </select>
      ) : (
        // A field of type `number` would read 1,5 by the browser's language, so numbers go as they were typed.
        <input
          {...common}
          type={(type === 'number' ? 'text' : type) as 'text'}
          placeholder={byDefault}
          autocomplete="off"
          autocapitalize="off"
          spellcheck={false}
        />
      )}
      <small id={`${id}-note`}>{description ?? (type === 'number' && 'A number')}</small>
    </div>
  );
}
