import { readFileSync } from 'node:fs';
import { unescape } from 'node:querystring';
import { messageOf, RefusedError } from './errors.ts';
import { isSecretName, keepSecret } from './secrets.ts';

/** Values that `env` gives in place of the process's own, for a module that is only checked or tested. */
export interface EnvOverrides {
  given: Readonly<Record<string, string>>;
  /** For a variable that is needed, but set nowhere. */
  standIn?(name: string): string;
}

/** The last one counts. */
const allOverrides: EnvOverrides[] = [];

/** They hold until the returned function is called. */
export function overrideEnv(next: EnvOverrides): () => void {
  allOverrides.push(next);
  return () => void allOverrides.splice(allOverrides.indexOf(next), 1);
}

/** Hears of each variable that is read. One with a fallback is not needed. */
export type EnvWatcher = (name: string, isNeeded: boolean) => void;

let watcher: EnvWatcher | undefined;

export function watchEnv(next: EnvWatcher | undefined): void {
  watcher = next;
}

/** Reads the variable `name`, or else the file named by `name_FILE`. With neither set and no fallback, the job is refused. */
export function env(name: string, fallback?: string): string {
  watcher?.(name, fallback === undefined);
  const overrides = allOverrides.at(-1);
  if (overrides && Object.hasOwn(overrides.given, name)) return overrides.given[name]!;
  const file = process.env[`${name}_FILE`];
  const value = process.env[name] || (file ? readValue(name, file) : undefined);
  if (value === undefined) {
    if (fallback !== undefined) return fallback;
    if (overrides?.standIn) return overrides.standIn(name);
    throw new RefusedError(
      `the environment variable ${name} is not set. Set it, or set ${name}_FILE to a file that holds its value`,
    );
  }
  // Text such as `user:password` would also parse as a URL.
  const url = /^(?:[a-z][\w+.:-]*:\/\/|sqlite:|memory:|file:)/i.test(value) ? URL.parse(value) : null;
  if (url?.password) keepSecret(unescape(url.password));
  if (isSecretName(name) || (!url && (file || looksRandom(value)))) keepSecret(value);
  return value;
}

function readValue(name: string, file: string): string {
  try {
    return readFileSync(file, 'utf8').trimEnd();
  } catch (error) {
    throw new RefusedError(`${name}_FILE names a file that can't be read: ${messageOf(error)}`);
  }
}

function looksRandom(value: string): boolean {
  return /^[\w+=-][\w+/=-]{15,}$/.test(value) && /\d/.test(value) && /[a-z]/i.test(value);
}
