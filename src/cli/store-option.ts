import { Option } from 'commander';
import type { Store } from '../core/store.ts';
import { openStore } from '../store/open-store.ts';

export function storeOption(near: string): Option {
  return new Option(
    '--store <url>',
    `sqlite:PATH, postgres://…, mongodb://… or memory: (default: $MILLRACE_STORE, or .millrace/store.db beside the package.json nearest to ${near})`,
  );
}

export function resultsOption(): Option {
  return new Option(
    '--results <url>',
    'a MongoDB server for results, standalone or not (default: $MILLRACE_RESULTS, or the store)',
  );
}

/** For commands that only look, and so create no store. */
export async function withExistingStore<T>(url: string | undefined, use: (store: Store) => Promise<T>): Promise<T> {
  const store = await openStore(url, { create: false });
  return use(store).finally(() => store.close());
}
