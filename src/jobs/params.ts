import { hash } from 'node:crypto';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { encode, isPlainObject } from '../core/codec.ts';
import { messageOf, RefusedError } from '../core/errors.ts';
import { isSecretName, keepSecretsIn, redact } from '../core/secrets.ts';
import { show } from '../core/show.ts';
import type { Job } from './job.ts';

export type GivenParams = Readonly<Record<string, unknown>>;

/** The given parameters, and for the others those that the job's schedule supplies. */
export function withScheduled({ schedule }: Job, given: GivenParams = {}, scheduledAt?: Date): GivenParams {
  return schedule ? { ...schedule.paramsAt(scheduledAt?.getTime() ?? Date.now()), ...given } : given;
}

/** Returns what the job's schema makes of the parameters, or refuses them. */
export async function validateParams({ params: schema, nonIdentifying }: Job, given: GivenParams): Promise<unknown> {
  keepSecretsIn(given);
  // Most schemas drop an unknown name in silence, and no standard lists the known ones: they are those that it looks up.
  const known = new Set<string | symbol>();
  const watched = new Proxy(
    { ...given },
    {
      get: (target, name): unknown => known.add(name) && Reflect.get(target, name),
      has: (target, name) => known.add(name) && Reflect.has(target, name),
    },
  );
  const result = schema ? await schema['~standard'].validate(watched) : { value: {} };
  const unknown = Object.keys(given).find((name) => !known.has(name));
  if (unknown !== undefined) {
    const names = [...known].filter(
      (name) => typeof name === 'string' && name !== 'then' && !(name in Object.prototype),
    );
    throw new RefusedError(`there is no parameter '${unknown}'. The job takes ${names.join(', ') || 'none'}`);
  }
  if (result.issues) throw new RefusedError(result.issues.map((issue) => describeIssue(issue, given)).join('; '));
  // A slip in such a name would make a retry a new instance, which writes everything again.
  const stray = nonIdentifying.find((name) => !known.has(name) && !Object.hasOwn(Object(result.value) as object, name));
  if (stray !== undefined) throw new RefusedError(`nonIdentifying names '${stray}', which is no parameter of the job`);
  return result.value;
}

/** The names of the parameters that the job's schema needs, and that are not given. */
export async function missingParams({ params: schema }: Job, given: GivenParams): Promise<string[]> {
  const { issues = [] } = (await schema?.['~standard'].validate({ ...given })) ?? {};
  return [...new Set(issues.flatMap((issue) => nameIn(issue) ?? []))].filter((name) => given[name] === undefined);
}

function nameIn({ path: [first] = [] }: StandardSchemaV1.Issue): string | undefined {
  return first === undefined ? undefined : String(typeof first === 'object' ? first.key : first);
}

function describeIssue(issue: StandardSchemaV1.Issue, given: GivenParams): string {
  const { message } = issue;
  const name = nameIn(issue);
  if (name === undefined) return `the parameters are wrong: ${message}`;
  if (given[name] === undefined) return `the parameter '${name}' is missing: give it as ${name}=VALUE (${message})`;
  return `the parameter '${name}' can't be ${show(given[name])}: ${message}`;
}

/** Names a job with its identifying parameters, whatever their order or spelling was, and the time that it is scheduled for. */
export function subjectOf({ name, nonIdentifying }: Job, params: unknown, scheduledAt?: Date): string {
  const identifying = isPlainObject(params)
    ? Object.fromEntries(Object.entries(params).filter(([key]) => !nonIdentifying.includes(key)))
    : params;
  try {
    const text = encode(canonical(identifying)) + (scheduledAt ? `@${scheduledAt.toISOString()}` : '');
    return `${name}/${hash('sha256', text).slice(0, 32)}`;
  } catch (error) {
    throw new RefusedError(`the parameters can't identify an instance: ${messageOf(error)}`);
  }
}

function canonical(value: unknown): unknown {
  if (Object.is(value, -0)) return 0;
  if (value instanceof URL) return value.href;
  if (Array.isArray(value)) return value.map(canonical);
  if (!isPlainObject(value)) return value;
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  return Object.fromEntries(names.toSorted().map((name) => [name, canonical(value[name])]));
}

/** The parameters as history shows them, with no secret. */
export function displayParams(given: GivenParams): Record<string, string> {
  const display = (name: string, value: unknown): string =>
    isSecretName(name) ? '***' : redact(typeof value === 'string' ? value : show(value));
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [name, display(name, value)]));
}
