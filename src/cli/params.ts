import { RefusedError } from '../core/errors.ts';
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

export function labelsIn(lists: string[]): string[] {
  const names = lists.flatMap((list) => list.split(',')).map((name) => name.trim());
  return [...new Set(names.filter(Boolean))].map((name) => option.name(name, '--label'));
}

export function formatParams(params: Readonly<Record<string, string>>): string {
  return Object.entries(params)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');
}
