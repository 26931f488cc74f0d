import { Signal } from './signal.ts';

/** All of a page's state is in the address's fragment, so a link can be shared, and any path prefix works. */
export interface Route {
  path: string[];
  query: Record<string, string>;
}

export type Query = Record<string, string | number | undefined>;

export const route = new Signal(routeOf(location.hash));
addEventListener('hashchange', () => (route.value = routeOf(location.hash)));

function routeOf(fragment: string): Route {
  const [, path = '', query] = /^#\/?([^?]*)\??(.*)$/.exec(fragment) ?? [];
  try {
    return {
      path: path.split('/').filter(Boolean).map(decodeURIComponent),
      query: Object.fromEntries(new URLSearchParams(query)),
    };
  } catch {
    // A link that was cut off in the middle of an escape leads to no page.
    return { path: [path], query: {} };
  }
}

export function addressOf(path: readonly string[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return path.map(encodeURIComponent).join('/') + (search && `?${search}`);
}

export function linkTo(path: readonly string[], query?: Query): string {
  return `#/${addressOf(path, query)}`;
}

/** The link to this page with a changed query. */
export function linkWith(changes: Query): string {
  return linkTo(route.value.path, { ...route.value.query, ...changes });
}

export function go(link: string): void {
  location.hash = link;
}
