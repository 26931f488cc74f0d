import { parseDuration } from '../core/duration.ts';
import { RefusedError } from '../core/errors.ts';
import { parseIsoTime } from '../core/iso-time.ts';
import { option } from '../core/options.ts';
import { show } from '../core/show.ts';

export function parseParams(pairs: readonly string[]): Record<string, string> {
  const params = new Map<string, string>();
  for (const pair of pairs) {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw new RefusedError(`a parameter must be given as name=value, but one is ${show(pair)}`);
    if (params.has(name)) throw new RefusedError(`the parameter '${name}' is given twice`);
    params.set(name, value!);
  }
  return Object.fromEntries(params);
}

export function countOption(text: string, flag: string): number {
  return option.wholeNumber(1)(/^\d+$/.test(text) ? Number(text) : text, flag);
}

export const timeOption = option.optional(
  option.define('a day (2026-01-31), a time with its zone (2026-01-31T08:00Z) or how long ago (2h)', (value) => {
    const [ago, time] = [parseDuration(value), parseIsoTime(String(value))];
    if (time) return new Date(Math.max(0, time.whole + Number(`0.${time.fraction}`) * 1000));
    return ago === undefined ? undefined : new Date(Math.max(0, Date.now() - ago));
  }),
);

/** Tells the path of a flow module from the name of a job. */
export function isModulePath(target: string): boolean {
  return /[/\\]|\.[cm]?[jt]s$/.test(target);
}

export function labelsIn(lists: string[]): string[] {
  const names = lists.flatMap((list) => list.split(',')).map((name) => name.trim());
  return [...new Set(names.filter(Boolean))].map((name) => option.name(name, '--label'));
}

export function formatParams(params: Readonly<Record<string, string>>): string {
  return Object.entries(params)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');
}
