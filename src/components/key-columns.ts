import type { Source, StoredColumns } from '../core/channel.ts';
import { unlessWithheld } from '../core/column-finders.ts';
import type { StageContext } from '../core/component.ts';

/** What a flow's source says of its columns. */
export interface Declared extends Pick<Source<unknown>, 'columns' | 'findColumns'> {
  /** Whether a stage may have changed the messages since. */
  readonly isReshaped?: boolean;
}

/** Column types as a stage finds them. `formerly text` may since have been given a decimal. */
export type KeyColumns = Readonly<Record<string, StoredColumns[string] | 'formerly text'>>;

export async function columnsOf(
  { columns, findColumns, isReshaped }: Declared,
  { log, signal, shared }: Pick<StageContext, 'log' | 'signal' | 'shared'>,
): Promise<KeyColumns | undefined> {
  const found = columns ?? (await unlessWithheld(findColumns)?.({ polling: false, log, signal, shared }));
  if (!found || !isReshaped) return found;
  return Object.fromEntries(
    Object.entries(found).map(([name, type]) => [name, type === 'text' ? 'formerly text' : type]),
  );
}
