import { join } from 'node:path';
import { isInstalled } from '../../scripts/servers/recipes.ts';
import { withThrowaway } from './databases.ts';

/** Calls `use` with a new store of each kind in turn. */
export async function withEachStore(folder: string, use: (name: string, url: string) => Promise<void>): Promise<void> {
  await use('SQLite', join(folder, 'store.db'));
  await withThrowaway('postgres', ({ url }) => use('PostgreSQL', url));
  if (isInstalled('mongodb')) await withThrowaway('mongodb', ({ url }) => use('MongoDB', url));
}
