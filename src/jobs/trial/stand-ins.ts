import { overrideEnv } from '../../core/env.ts';
import { messageOf, RefusedError } from '../../core/errors.ts';

/** Made-up values, by the name of a variable or a parameter that is not set. */
export interface StandIns {
  env: Record<string, string>;
  params: Record<string, string>;
}

/** Gives the stand-in for a parameter. */
export type ParamStandIn = (name: string) => string;

const MOST_ATTEMPTS = 750;

/**
 * Makes `attempt` succeed although variables or parameters are not set. Nothing says whether one holds a database's URL or
 * a number, so stand-ins of each form are tried, and a change counts as progress if it leads to a new error, or to the same one
 * further on: with more variables read, about another variable, or from another line.
 */
export async function withStandIns<T>(
  given: Readonly<Record<string, string>>,
  attempt: (paramStandIn: ParamStandIn) => Promise<T>,
): Promise<{ result: T; standIns: StandIns }> {
  const waiting: Map<string, string>[] = [new Map()];
  const failures = new Map<string, { error: unknown; used: Map<string, string> }>();
  for (let attempts = 0; attempts < Math.min(waiting.length, MOST_ATTEMPTS); attempts++) {
    const chosen = waiting[attempts]!;
    const used = new Map<string, string>();
    const standIns: StandIns = { env: {}, params: {} };
    const standInOf = (kind: keyof StandIns) => (name: string) => {
      const label = kind === 'env' ? `$${name}` : `<${name}>`;
      used.set(label, chosen.get(label) ?? formsOf(label)[0]!);
      return (standIns[kind][name] = used.get(label)!);
    };
    const restore = overrideEnv({ given, standIn: standInOf('env') });
    try {
      return { result: await attempt(standInOf('params')), standIns };
    } catch (error) {
      if (used.size === 0 && attempts === 0) throw error;
      const complaint = [...used.values()].reduce((text, value) => text.replaceAll(value, ''), messageOf(error));
      const quoted = [...used.keys()].filter((label) => messageOf(error).includes(label));
      const failure = `${used.size} ${complaint} ${quoted.join()} ${framesOf(error)}`;
      if (failures.has(failure)) continue;
      failures.set(failure, { error, used });
      for (const [label, value] of [...used].toReversed())
        for (const form of formsOf(label)) if (form !== value) waiting.push(new Map([...used, [label, form]]));
    } finally {
      restore();
    }
  }
  const all = [...failures.values()];
  const { error, used } = all.find((failure) => !blamesStandIn(failure.error, failure.used)) ?? all[0]!;
  throw new RefusedError(
    `${messageOf(error)}. ${unsetNote([...used.keys()].map((label) => label.replace(/^[$<]|>$/g, '')))}`,
  );
}

export function unsetNote(names: readonly string[]): string {
  return names.length === 1
    ? `${names[0]} is not set, so it had a made-up value`
    : `${names.join(', ')} are not set, so they had made-up values`;
}

function framesOf(error: unknown): string {
  return error instanceof Error ? `${error.stack?.match(/^\s+at .*/gm)?.join()}${framesOf(error.cause)}` : '';
}

function blamesStandIn(error: unknown, used: Map<string, string>): boolean {
  return ['NaN', ...used.values()].some((text) => messageOf(error).includes(text));
}

/** Those that the name hints at come first. No host in `.invalid` exists (RFC 6761). */
function formsOf(label: string): string[] {
  const host = `${label
    .toLowerCase()
    .replaceAll(/[^a-z\d]+/g, '-')
    .replaceAll(/^-|-$/g, '')}.invalid`;
  const forms: [hint: RegExp | undefined, form: string][] = [
    [/mongo.*(?:url|uri)/i, `mongodb://${host}/db`],
    [/(?:database|db|sql|postgres|pg).*(?:url|uri)|dsn/i, `postgres://${host}/db`],
    [/(?:amqp|rabbit).*(?:url|uri)/i, `amqp://${host}`],
    [/sftp.*(?:url|uri)/i, `sftp://user@${host}/file`],
    [/s3.*(?:url|uri)/i, `s3://${host}/file`],
    [/host_?key/i, `SHA256:${'A'.repeat(43)}`],
    [/url|uri|endpoint/i, `https://${host}`],
    [/./, label],
    ...['17', '17/s', '17s', 'true', '2017-01-17', '2017-01-17T00:00:00Z'].map((form): [undefined, string] => [
      undefined,
      form,
    ]),
  ];
  const isHinted = ([hint]: (typeof forms)[number]): number => Number(hint?.test(label) ?? false);
  return forms.toSorted((a, b) => isHinted(b) - isHinted(a)).map(([, form]) => form);
}
