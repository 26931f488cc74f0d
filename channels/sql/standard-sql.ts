import { list, namesOf, NOTHING, q, type Statement } from './statement.ts';
import type { Column } from './table.ts';

/** The upsert clause that PostgreSQL and SQLite share. Their INSERT names its table `existing`. */
export function onConflict(key: Column[], updated: Column[], newerBy?: Column): Statement {
  if (updated.length === 0) return q`ON CONFLICT (${namesOf(key)}) DO NOTHING`;
  const changes = list(updated.map(({ sql }) => q`${sql} = excluded.${sql}`));
  const ifNewer = newerBy
    ? q`WHERE existing.${newerBy.sql} IS NULL OR existing.${newerBy.sql} <= excluded.${newerBy.sql}`
    : NOTHING;
  return q`ON CONFLICT (${namesOf(key)}) DO UPDATE SET ${changes} ${ifNewer}`;
}

export function doubleQuote(identifier: string): string {
  return `"${identifier.replaceAll('"', '""')}"`;
}
