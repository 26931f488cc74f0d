import { toJson } from '../../core/json.ts';
import { option } from '../../core/options.ts';
import type { DeadLetter, LetterKind, LetterSource } from '../../engine/dead-letter.ts';

/** A letter must fit all that is given. */
export interface DeadLetterFilter {
  job?: string | undefined;
  ids?: readonly string[] | undefined;
  /** A job's instance, with its steps and partitions, or one of those. */
  instance?: string | undefined;
  step?: string | undefined;
  partition?: string | undefined;
  stage?: string | undefined;
  /** The error's name, such as `ValidationError`. */
  error?: string | undefined;
  /** When it first failed: at or after `since`, and before `until`. */
  since?: Date | undefined;
  until?: Date | undefined;
  status?: DeadLetter['status'] | undefined;
  /** Text in its place, error or message, in any case. No index serves this or `status`. */
  search?: string | undefined;
}

export const idOption = option.define("a dead letter's id", (value) =>
  typeof value === 'string' && /^[a-z\d]{1,40}$/.test(value) ? value : undefined,
);

const text = option.optional(option.text);
const time = option.optional(
  option.define('a date', (value) => (value instanceof Date && !Number.isNaN(value.getTime()) ? value : undefined)),
);

export const filterOptions = {
  job: option.optional(option.name),
  ids: option.optional(option.listOf(idOption)),
  instance: text,
  step: text,
  partition: text,
  stage: text,
  error: text,
  since: time,
  until: time,
  status: option.optional(option.oneOf('dead', 'replaying')),
  search: text,
};

export const filterOption = option.object(filterOptions);

/** The instance of the job that a step's or a partition's belongs to. */
export function jobInstanceOf(instance: string): string {
  return instance.split('/', 1)[0]!;
}

/** The part of a filter that tallies and the index can answer. */
export function fitsKind(filter: DeadLetterFilter, source: LetterSource, kind: LetterKind): boolean {
  const is = (wanted: string | undefined, found: string | undefined): boolean =>
    wanted === undefined || wanted === found;
  return (
    is(filter.job, source.job) &&
    (filter.instance === undefined || `${source.instance}/`.startsWith(`${filter.instance}/`)) &&
    is(filter.step, source.step) &&
    is(filter.partition, source.partition) &&
    is(filter.stage, kind.stage) &&
    is(filter.error, kind.error)
  );
}

export function fits(filter: DeadLetterFilter, letter: DeadLetter): boolean {
  const { since, until, status, search } = filter;
  const { stage, error, place, message, failedAt } = letter;
  if (!fitsKind(filter, letter, { stage, error: error.name }) || (status && status !== letter.status)) return false;
  if ((since && failedAt < since) || (until && failedAt >= until)) return false;
  const wanted = search?.toLowerCase();
  return !wanted || [place, error.message, textOf(message)].some((each) => each.toLowerCase().includes(wanted));
}

/** A line as it was, and anything else as JSON. */
export function textOf(message: unknown): string {
  return typeof message === 'string' ? message : message === undefined ? '' : toJson(message);
}
