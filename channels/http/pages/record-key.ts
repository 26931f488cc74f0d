import { RecordError } from 'millrace';
import { show, toJson } from 'millrace/kit';

export function idOf(record: unknown): unknown {
  return (record as { id?: unknown } | null | undefined)?.id;
}

/** A key as text. Text is quoted only where it could be taken for another value. */
export function keyText(key: unknown, listName: string): string {
  if (key === undefined || key === null)
    throw new RecordError(`a record of ${listName} has ${show(key)} for its key. Give pages() a key that each has`);
  return typeof key === 'string' && /^[a-z][\w-]*$/i.test(key) ? key : toJson(key);
}
