import { type Option, option } from './options.ts';

/**
 * Errors of a kind: a class, a `name` or `code`, a test, or a list of these. A class, name or code also matches an error
 * whose `cause` has it.
 */
export type ErrorMatch = OneMatch | readonly OneMatch[];

type OneMatch = string | (abstract new (...args: never[]) => Error) | ((error: Error) => boolean);

export interface ErrorChoice {
  /** Default: all errors. */
  on?: ErrorMatch;
  /** Wins over `on`. */
  except?: ErrorMatch;
}

const MAX_CAUSES = 8;

const oneMatch = option.define("an error class, an error's name or code, or a function that tests an error", (value) =>
  typeof value === 'function' || (typeof value === 'string' && value !== '') ? (value as OneMatch) : undefined,
);

const matchOption: Option<OneMatch[] | undefined> = option.optional((value, label) =>
  Array.isArray(value) ? option.listOf(oneMatch)(value, label) : [oneMatch(value, label)],
);

export const errorChoiceOptions = { on: matchOption, except: matchOption };

export type CheckedChoice = Record<keyof ErrorChoice, OneMatch[] | undefined>;

export function isChosen({ on, except }: CheckedChoice, error: unknown): boolean {
  const fits = (match: OneMatch): boolean => matches(match, error);
  return (on?.some(fits) ?? true) && !except?.some(fits);
}

/** Words that stay the same for as long as the choice does. Empty if it takes all errors. */
export function describeChoice({ on, except }: CheckedChoice): string {
  const names = (all: OneMatch[]): string =>
    all.map((match) => (typeof match === 'string' ? match : isClass(match) ? match.name : 'tested errors')).join(', ');
  return [on && `on ${names(on)}`, except && `except ${names(except)}`].filter(Boolean).join(' ');
}

function matches(match: OneMatch, thrown: unknown): boolean {
  if (typeof match === 'function' && !isClass(match))
    return Boolean((match as (error: Error) => unknown)(thrown instanceof Error ? thrown : new Error(String(thrown))));
  let error = thrown;
  for (let depth = 0; error instanceof Error && depth < MAX_CAUSES; depth++, error = error.cause) {
    if (typeof match !== 'string' ? error instanceof match : namesOf(error).includes(match)) return true;
  }
  return false;
}

function namesOf(error: Error): unknown[] {
  return [error.name, error.constructor.name, 'code' in error && String(error.code)];
}

function isClass(match: Function): boolean {
  return match === Error || match.prototype instanceof Error;
}
