import { RefusedError } from '../../core/errors.ts';

/** The variable by which manifests have their pods check the store. */
export const MUST_SHARE = 'MILLRACE_REQUIRE_SHARED_STORE';

/** The refusal never repeats the URL. */
export function refuseUnsharedStore(url: string): void {
  if (/^(?:postgres(?:ql)?|mongodb(?:\+srv)?):\/\//.test(url)) return;
  const store = url === '' ? 'the default store is a SQLite file, which' : 'a store that is on no server';
  throw new RefusedError(
    `${store} would vanish with the pod, and the next would do all the work again. ` +
      'Name a postgres:// or mongodb:// store, with --store or MILLRACE_STORE',
  );
}
