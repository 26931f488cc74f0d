import { RecordError } from 'millrace';
import { option, show } from 'millrace/kit';
import type { Method } from './requester.ts';

export type PathValue = string | number | bigint | boolean | Date;

export interface Target {
  method: Method;
  url: URL;
}

export const urlOption = option.define(
  'an http:// or https:// URL',
  (value) => (typeof value === 'string' && /^https?:\/\//i.test(value) && URL.parse(value)) || undefined,
);

/** A request as errors name it. The query is left out, because it may hold a key. */
export function nameOf({ method, url }: Target): string {
  return `${method} ${url.origin}${url.pathname}`;
}

export function urlOf(
  base: URL,
  template: string,
  query: Record<string, unknown> = {},
  params?: Record<string, unknown>,
): URL {
  const path = params ? fillPath(template, params) : template;
  // A path is often made from a message, which must not lead the call elsewhere or cut it short. A URL loses the space at its end.
  if (/(?:^|[/\\])(?:\.|%2e){1,2}(?:[/\\?]|[\0- ]*$)|^[a-z]+:\/\/|[#\t\r\n]/i.test(path)) {
    throw new RecordError(
      `the path ${show(path)} must lie below the base URL. Put values in it with params, as in get('/users/:id', { params: { id } })`,
    );
  }
  const below = path === '' ? base.pathname : `${base.pathname.replace(/\/$/, '')}/${path.replace(/^\//, '')}`;
  const url = new URL(base.origin + below);
  for (const [name, value] of base.searchParams) url.searchParams.append(name, value);
  return withQuery(url, query);
}

/** The same for an address that is given in full, and may lie anywhere. */
export function wholeUrlOf(template: string, query?: Record<string, unknown>, params?: Record<string, unknown>): URL {
  const url = URL.parse(params ? fillPath(template, params) : template);
  if (!url) throw new RecordError(`${show(template)} is no valid URL`);
  return withQuery(url, query);
}

function withQuery(url: URL, query: Record<string, unknown> = {}): URL {
  for (const [name, given] of Object.entries(query)) {
    for (const value of [given].flat())
      if (value !== null && value !== undefined) url.searchParams.append(name, textOf(`query value ${name}`, value));
  }
  return url;
}

/** A `:name` counts only at the start of a segment, so that a path such as `/documents:search` stays as it is. */
function fillPath(template: string, params: Record<string, unknown>): string {
  return template.replaceAll(/(?<=^|\/):([a-z_]\w*)/gi, (_whole, name: string) => {
    const text = textOf(`path value ${name}`, params[name]);
    // No escaping keeps these from naming another resource.
    if (/^\.{0,2}$/.test(text)) throw new RecordError(`the path value ${name} must not be ${show(text)}`);
    return encodeURIComponent(text.toWellFormed());
  });
}

function textOf(name: string, value: unknown): string {
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString();
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean')
    return String(value);
  throw new RecordError(`the ${name} must be text, a number, a boolean or a date, but it is ${show(value)}`);
}
