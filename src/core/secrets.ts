const MASK = '***';

/** Shorter values would mask ordinary words and numbers. */
const SHORTEST = 4;

/** Longest first, so that a secret which contains another is masked whole. */
let secrets: string[] = [];

/** From now on the value is masked in logs, errors and stored history, also where it is escaped for JSON or a URL. */
export function keepSecret(value: string): void {
  if (value.length < SHORTEST) return;
  const forms = [
    value,
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ value }).toString().slice('value='.length),
  ];
  secrets = [...new Set([...secrets, ...forms])].toSorted((a, b) => b.length - a.length);
}

/** Whether a name such as `API_TOKEN`, `accessKey` or `authorization` says that its value is a secret. */
export function isSecretName(name: string): boolean {
  const words = name.replaceAll(/(?<=[a-z])(?=[A-Z])/g, '_');
  return /secret|token(?!s)|passw|pwd|credential|authorization|cookie|signature|webhook|api[-_]?key|(?:^|[-_])(?:key|pass|auth|sig)$/i.test(
    words,
  );
}

/** The password of a URL, or its user if it has no password, because then that is a token. */
const URL_PASSWORD = /(:\/\/(?:[^\s/:@"]*:)?)[^\s/"]+@/g;
const QUERY_VALUE = /([?&]([\w.-]{1,64})=)[^\s&#"'\\]+/g;

/** Masks known secrets, and the password and secret-looking query values of any URL. */
export function redact(text: string): string {
  return secrets
    .reduce((masked, secret) => masked.replaceAll(secret, MASK), text)
    .replace(URL_PASSWORD, `$1${MASK}@`)
    .replace(QUERY_VALUE, (whole, start: string, name: string) => (isSecretName(name) ? start + MASK : whole));
}
