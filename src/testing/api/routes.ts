import { unescape } from 'node:querystring';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';

export interface FakeRequest {
  method: string;
  path: string;
  /** What stands where the route has `:name`. */
  params: Record<string, string>;
  query: Record<string, string>;
  /** By names in lower case. */
  headers: Record<string, string | string[] | undefined>;
  /** Parsed, if it is JSON. */
  // oxlint-disable-next-line typescript/no-explicit-any
  body: any;
  /** When it arrived, by the API's clock. */
  at: Date;
}

/** Returns a body, which is sent as JSON with the status 200, or else a `Response`. */
export type FakeRoute = (request: FakeRequest) => unknown;

export type Router = (method: string, path: string) => { route: FakeRoute; params: Record<string, string> } | undefined;

/** Reads routes by names such as `GET /users/:id`. The first that fits a request answers it. */
export function routerOption(value: unknown, label: string): Router {
  const routes = Object.entries(option.recordOf(option.function)(value, label)).map(([name, route]) => {
    const [, method, path] = /^([A-Z]+) (\/[^\s?]*)$/.exec(name) ?? [];
    if (!path)
      throw new RefusedError(`${label} must have names such as 'GET /users/:id', but one is named ${show(name)}`);
    return { method, pattern: path.split('/'), route: route as FakeRoute };
  });
  return (method, path) => {
    const segments = path.split('/').map((segment) => unescape(segment));
    const fits = (pattern: string[]): boolean =>
      pattern.length === segments.length && pattern.every((part, at) => part.startsWith(':') || part === segments[at]);
    const found = routes.find((each) => each.method === method && fits(each.pattern));
    if (!found) return undefined;
    const params = found.pattern.flatMap((part, at) => (part.startsWith(':') ? [[part.slice(1), segments[at]!]] : []));
    return { route: found.route, params: Object.fromEntries(params) as Record<string, string> };
  };
}
