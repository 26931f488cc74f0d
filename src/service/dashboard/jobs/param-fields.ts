/** One field of a launch form. */
export interface ParamField {
  name: string;
  type: 'text' | 'number' | 'date' | 'password';
  isRequired: boolean;
  choices?: string[] | undefined;
  byDefault?: string | undefined;
  description?: string | undefined;
}

/** The parts of a JSON Schema that shape a form. The job's own schema checks what is sent. */
interface Schema {
  type?: string | string[];
  properties?: Record<string, Schema>;
  required?: string[];
  enum?: unknown[];
  format?: string;
  writeOnly?: boolean;
  default?: unknown;
  description?: string;
}

/** Undefined if the schema doesn't name the parameters. */
export function fieldsOf(schema: Schema | undefined): ParamField[] | undefined {
  if (!schema?.properties) return undefined;
  return Object.entries(schema.properties).map(([name, field]) => ({
    name,
    type: typeOf(field),
    isRequired: field.default === undefined && (schema.required ?? []).includes(name),
    choices: (field.type === 'boolean' ? [true, false] : field.enum)?.map(textOf),
    byDefault: field.default === undefined ? undefined : textOf(field.default),
    description: field.description,
  }));
}

function typeOf({ type, format, writeOnly }: Schema): ParamField['type'] {
  if (type === 'number' || type === 'integer') return 'number';
  if (format === 'date') return 'date';
  return writeOnly || format === 'password' ? 'password' : 'text';
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Parameters that were typed as `name=value`, one a line. */
export function paramsOfLines(text: string): Record<string, string> {
  const params = new Map<string, string>();
  for (const [index, line] of text.split('\n').entries()) {
    if (line.trim() === '') continue;
    const cut = line.indexOf('=');
    const name = line.slice(0, Math.max(cut, 0)).trim();
    if (name === '') throw new Error(`Line ${index + 1} of the parameters is not name=value.`);
    if (params.has(name)) throw new Error(`Line ${index + 1} of the parameters gives ${name} again.`);
    params.set(name, line.slice(cut + 1).trim());
  }
  return Object.fromEntries(params);
}
