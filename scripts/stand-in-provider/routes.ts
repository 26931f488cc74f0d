/** Answers with a status and a body for JSON. */
export type Routes = (url: URL) => [status: number, body?: unknown];

export function itemOf(id: number): { id: number; name: string; amount: number; updated_at: string } {
  return { id, name: `Item ${id}`, amount: (id * 37) % 10_000, updated_at: new Date(1.7e12 + id * 1000).toISOString() };
}

/**
 * `/items/ID` looks one up. `/items?limit=100` gives `{ data, next, total }`, from `cursor`, which is an earlier page's
 * `next`, or from `offset`. Ids run from 1 to `total`. `/items/ID/parts` has three pages by `cursor`.
 */
export function itemRoutes(total: number): Routes {
  return ({ pathname, searchParams }) => {
    const id = Number(/^\/items\/(\d+)$/.exec(pathname)?.[1]);
    if (id >= 1 && id <= total) return [200, itemOf(id)];
    if (/^\/items\/\d+\/parts$/.test(pathname)) {
      const page = Number(searchParams.get('cursor') ?? 1);
      return [200, { data: [itemOf(page)], next: page < 3 ? page + 1 : null }];
    }
    if (pathname !== '/items') return [404];
    const from = Number(searchParams.get('cursor')?.replace('after-', '') ?? searchParams.get('offset') ?? 0);
    const limit = Number(searchParams.get('limit') ?? 100);
    if (!(from >= 0 && limit >= 1 && limit <= 10_000)) return [400];
    const to = Math.min(total, from + limit);
    const data = Array.from({ length: to - from }, (_, at) => itemOf(from + at + 1));
    return [200, { data, next: to < total ? `after-${to}` : null, total }];
  };
}
