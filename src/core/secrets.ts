import { inspect } from 'node:util';

const MASK = '***';

/** Shorter values would mask ordinary words and numbers. */
const SHORTEST = 4;

/** More than a process has calls in flight. */
const MAX_IN_USE = 4096;

const lasting = new Set<string>();

/** The least recently used comes first. */
const inUse = new Set<string>();

/** All forms of all secrets, longest first, so that one which contains another is masked whole. Made when needed. */
let forms: string[] | undefined;

/** From now on the value is masked in logs, errors and stored history, also where it is escaped for JSON, a URL or `inspect`. */
export function keepSecret(value: string): void {
  if (value.length < SHORTEST || lasting.has(value)) return;
  lasting.add(value);
  forms = undefined;
}

/** For a thread that stores errors by itself, and so must know them too. */
export function keptSecrets(): string[] {
  return [...lasting, ...inUse];
}

/** As `keepSecret`, for a value that is replaced now and then, such as a token. Say it at each use: only the latest are kept. */
export function keepSecretInUse(value: string): void {
  if (value.length < SHORTEST) return;
  if (!inUse.delete(value)) forms = undefined;
  inUse.add(value);
  if (inUse.size > MAX_IN_USE) inUse.delete(inUse.values().next().value!);
}

function formsOf(value: string): string[] {
  if (/^[\w.-]+$/.test(value)) return [value];
  return [
    value,
    JSON.stringify(value).slice(1, -1),
    inspect(value, { compact: true, maxStringLength: null }).slice(1, -1),
    encodeURIComponent(value.toWellFormed()),
    new URLSearchParams({ value }).toString().slice('value='.length),
  ];
}

/** Whether a name such as `API_TOKEN`, `accessKey` or `authorization` says that its value is a secret. */
export function isSecretName(name: string): boolean {
  const words = name.replaceAll(/(?<=[a-z])(?=[A-Z])/g, '_');
  return /secret|token(?!s)|passw|pwd|credential|authorization|cookie|signature|webhook|api[-_]?key|(?:^|[-_])(?:key|pass|auth|sig)$/i.test(
    words,
  );
}

/** Keeps those of the fields whose names say that they are secrets. */
export function keepSecretsIn(fields: object): void {
  for (const [name, value] of Object.entries(fields))
    if (typeof value === 'string' && isSecretName(name)) keepSecret(value);
}

/** The password of a URL, or its user if it has no password, because then that is a token. */
const URL_PASSWORD = /(:\/\/(?:[^\s/:@"]*:)?)[^\s/"]+@/g;
const QUERY_VALUE = /([?&]([\w.-]{1,64})=)[^\s&#"'\\]+/g;

/** Masks known secrets, and the password and secret-looking query values of any URL. */
export function redact(text: string): string {
  forms ??= [...new Set([...lasting, ...inUse].flatMap(formsOf))].toSorted((a, b) => b.length - a.length);
  return forms
    .reduce((masked, secret) => masked.replaceAll(secret, MASK), text)
    .replace(URL_PASSWORD, `$1${MASK}@`)
    .replace(QUERY_VALUE, (whole, start: string, name: string) => (isSecretName(name) ? start + MASK : whole));
}
