import type { Store } from '../core/store.ts';
import { openStore, withResultsAt } from '../store/open-store.ts';

/** The store that a call's options name, for the call to close. One that was given open stays open. */
export function storeFor(
  given: Store | string | undefined,
  { near = '.', results }: { near?: string | undefined; results?: string | undefined } = {},
): Promise<Store> {
  if (typeof given !== 'object') return openStore(given, { near, results });
  return withResultsAt({ ...given, close: async () => {} }, results);
}
