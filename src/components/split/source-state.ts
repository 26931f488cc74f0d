import type { SourceChange, SourceState } from '../../core/channel.ts';
import type { Ledger } from '../../core/chunk.ts';
import type { StageState } from '../../core/component.ts';
import { entriesIn } from '../../core/keyspace.ts';

/** Where a split keeps the state of the source whose pages make this group. */
function prefixOf(group: number): string {
  return `source/${group}/`;
}

/** It is empty before the source has a group. */
export function sourceStateOf(state: StageState, group: number | undefined): SourceState {
  return {
    async *values<V>(prefix: string): AsyncGenerator<V> {
      if (group !== undefined) for await (const { value } of entriesIn<V>(state, prefixOf(group) + prefix)) yield value;
    },
  };
}

export function changeSourceState(state: StageState, ledger: Ledger, group: number, changes: SourceChange[]): void {
  for (const [key, value] of changes) {
    if (value === undefined) state.delete(ledger, prefixOf(group) + key);
    else state.set(ledger, prefixOf(group) + key, value);
  }
}

export async function clearSourceState(state: StageState, ledger: Ledger, group: number): Promise<void> {
  for await (const { key } of entriesIn(state, prefixOf(group))) state.delete(ledger, key);
}
