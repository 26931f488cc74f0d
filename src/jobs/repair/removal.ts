import { after, withPrefix } from '../../core/keyspace.ts';
import type { Entry, State } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';

const BATCH = 1000;

export async function* pagesUnder(state: State, prefix: string): AsyncGenerator<Entry[]> {
  const range = withPrefix(prefix);
  for (let page; (page = await state.scan(range, BATCH)).length > 0; range.from = after(page.at(-1)!.key)) yield page;
}

/** The changes that delete all keys with this prefix, for one commit. */
export async function removalsUnder(state: State, prefix: string): Promise<Change[]> {
  const changes: Change[] = [];
  for await (const page of pagesUnder(state, prefix)) changes.push(...page.map(removalOf));
  return changes;
}

/** Deletes the entries with this prefix that `isMeant` picks, in commits of a bounded size. */
export async function removeUnder(
  state: State,
  prefix: string,
  commit: (changes: Change[]) => Promise<void>,
  isMeant: (entry: Entry) => boolean = () => true,
): Promise<void> {
  for await (const page of pagesUnder(state, prefix)) {
    const changes = page.filter(isMeant).map(removalOf);
    if (changes.length > 0) await commit(changes);
  }
}

function removalOf({ key }: Entry): Change {
  return [key, undefined];
}
