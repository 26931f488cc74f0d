import type { SourceChange, SourceState } from '../../core/channel.ts';
import type { Ledger } from '../../core/chunk.ts';
import type { StageState } from '../../core/component.ts';
import { entriesIn } from '../../core/keyspace.ts';

/** Where a split keeps the state of the one source whose pages it is giving out. */
const PREFIX = 'source/';

/** Without a stage's state, it is empty. */
export function sourceStateOf(state: StageState | undefined): SourceState {
  return {
    async *values<V>(prefix: string): AsyncGenerator<V> {
      if (state) for await (const { value } of entriesIn<V>(state, PREFIX + prefix)) yield value;
    },
  };
}

export function changeSourceState(state: StageState, ledger: Ledger, changes: SourceChange[]): void {
  for (const [key, value] of changes) {
    if (value === undefined) state.delete(ledger, PREFIX + key);
    else state.set(ledger, PREFIX + key, value);
  }
}

export async function clearSourceState(state: StageState, ledger: Ledger): Promise<void> {
  for await (const { key } of entriesIn(state, PREFIX)) state.delete(ledger, key);
}
