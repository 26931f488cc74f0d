import type { ChannelContext } from 'millrace';
import { show } from 'millrace/kit';
import type { IndexDescriptionInfo } from 'mongodb';
import type { Place } from './place.ts';

export function fieldsOf({ key }: IndexDescriptionInfo): string[] {
  return Object.keys(key);
}

/** The fields of each index that lets no two documents have the same values in them. */
export function uniqueKeys(indexes: IndexDescriptionInfo[]): string[][] {
  return indexes
    .filter(({ name, unique, partialFilterExpression }) => name === '_id_' || (unique && !partialFilterExpression))
    .map(fieldsOf);
}

export function isUnique(key: string[], indexes: IndexDescriptionInfo[]): boolean {
  return uniqueKeys(indexes).some((fields) => fields.every((field) => key.includes(field)));
}

export function ascending(fields: string[]): Record<string, 1> {
  return Object.fromEntries(fields.map((field) => [field, 1]));
}

/** What makes an index, in mongosh. */
export function indexCommand({ name }: Place, fields: string[], options?: { unique: true }): string {
  const parts = [ascending(fields), ...(options ? [options] : [])];
  return `db.getCollection(${show(name)}).createIndex(${parts.map(show).join(', ')})`;
}

/** Without an index that has these fields in a row, the server goes through all documents for each page or key. */
export async function warnUnlessIndexed(place: Place, fields: string[], { log }: ChannelContext): Promise<void> {
  const wanted = `\0${fields.join('\0')}\0`;
  if ((await place.indexes()).some((index) => `\0${fieldsOf(index).join('\0')}\0`.includes(wanted))) return;
  log.warn(`${place.label} is slow to search by ${fields.join(' and ')}. Run ${indexCommand(place, fields)}`);
}
