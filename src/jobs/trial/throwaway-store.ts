import { keys } from '../../core/keyspace.ts';
import type { Store } from '../../core/store.ts';
import type { DeadLetter } from '../../engine/dead-letter.ts';
import { lettersIn } from '../../engine/letter-pack.ts';

/** A store that nothing outside the process sees, whatever `MILLRACE_STORE` and `MILLRACE_RESULTS` say. */
export async function openThrowawayStore(onDeadLetter?: (letter: DeadLetter) => void): Promise<Store> {
  const { openSqliteStore } = await import('../../store/sql/sqlite-store.ts');
  // With no name, SQLite keeps what outgrows its cache in a temporary file, which even a kill doesn't leave behind.
  const store = openSqliteStore('', true);
  return {
    ...store,
    location: 'a throwaway store',
    durable: false,
    lanes: {
      ...store.lanes,
      async commit(fence, commit) {
        const changes = [...commit.changes];
        await store.lanes.commit(fence, { ...commit, changes });
        for (const [key, value] of changes)
          if (value !== undefined && key.startsWith(keys.deadLetters()))
            for (const letter of lettersIn(value)) onDeadLetter?.(letter);
      },
    },
  };
}
