import { isPlainObject } from './codec.ts';
import { parseDuration } from './duration.ts';
import { RefusedError } from './errors.ts';
import { keepSecret } from './secrets.ts';
import { show } from './show.ts';

/** Checks one option and returns its value in the form that the code uses. `label` names it in the refusal. */
export type Option<T> = (value: unknown, label: string) => T;

type Checked<Shape extends Record<string, Option<unknown>>> = { [Name in keyof Shape]: ReturnType<Shape[Name]> };

/** `parse` returns undefined for a value that is not what was `expected`. */
function define<T>(expected: string, parse: (value: unknown) => T | undefined): Option<T> {
  return (value, label) => {
    const parsed = parse(value);
    if (parsed === undefined)
      throw new RefusedError(
        `${label} must be ${expected}, but it is ${value === undefined ? 'missing' : show(value)}`,
      );
    return parsed;
  };
}

function wholeNumber(least: number): Option<number> {
  return define(`a whole number, ${least} or more`, (value) =>
    Number.isSafeInteger(value) && (value as number) >= least ? (value as number) : undefined,
  );
}

function object<Shape extends Record<string, Option<unknown>>>(shape: Shape): Option<Checked<Shape>> {
  const checks = Object.entries(shape);
  const names = Object.keys(shape).join(', ');
  const isObject = define(`an object with the options { ${names} }`, (value) =>
    isPlainObject(value) ? value : undefined,
  );
  return (value, label) => {
    const given = isObject(value === undefined ? {} : value, label);
    const unknown = Object.keys(given).find((name) => !Object.hasOwn(shape, name));
    if (unknown !== undefined) throw new RefusedError(`${label} has no option '${unknown}'. Its options are ${names}`);
    const separator = label.endsWith(')') ? ': ' : '.';
    const checked: Record<string, unknown> = {};
    for (const [name, check] of checks) checked[name] = check(given[name], label + separator + name);
    return checked as Checked<Shape>;
  };
}

function optional<T>(check: Option<T>): Option<T | undefined> {
  return (value, label) => (value === undefined ? undefined : check(value, label));
}

function withDefault<T>(check: Option<T>, fallback: unknown): Option<T> {
  return (value, label) => check(value === undefined ? fallback : value, label);
}

function oneOf<const T extends string>(...choices: readonly T[]): Option<T> {
  return define(`one of ${choices.map(show).join(', ')}`, (value) => choices.find((choice) => choice === value));
}

function listOf<T>(check: Option<T>): Option<T[]> {
  const isList = define('a list', (value) => (Array.isArray(value) ? (value as unknown[]) : undefined));
  return (value, label) => isList(value, label).map((item, index) => check(item, `${label}[${index}]`));
}

function recordOf<T>(check: Option<T>): Option<Record<string, T>> {
  const isObject = define('an object', (value) => (isPlainObject(value) ? value : undefined));
  return (value, label) =>
    Object.fromEntries(
      Object.entries(isObject(value, label)).map(([name, item]) => [name, check(item, `${label}.${name}`)]),
    );
}

/** Checks for options, so that a wrong one is refused while the flow is built, by name, before any work. */
export const option = {
  define,
  object,
  optional,
  withDefault,
  oneOf,
  listOf,
  recordOf,
  wholeNumber,
  /** For a value that is checked elsewhere, or may be anything. */
  anything: (value: unknown): unknown => value,
  boolean: define('true or false', (value) => (typeof value === 'boolean' ? value : undefined)),
  text: define('text that is not empty', (value) => (typeof value === 'string' && value !== '' ? value : undefined)),
  /** Names become parts of store keys. */
  name: define("a name of at most 100 letters, digits, '.', '_' and '-'", (value) =>
    typeof value === 'string' && /^[A-Za-z0-9][\w.-]{0,99}$/.test(value) ? value : undefined,
  ),
  /** Text that no log or refusal may show. */
  secret: (value: unknown, label: string): string => {
    if (typeof value !== 'string') throw new RefusedError(`${label} must be text`);
    keepSecret(value);
    return value;
  },
  function: define('a function', (value) => (typeof value === 'function' ? value : undefined)),
  duration: define("a duration such as '250ms', '5s' or '1h30m', or a number of milliseconds", parseDuration),
  positiveDuration: define(
    "a duration above zero, such as '250ms', '5s' or '1h30m'",
    (value) => parseDuration(value) || undefined,
  ),
};
