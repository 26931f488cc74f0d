import { existsSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { RefusedError } from '../core/errors.ts';
import { redact } from '../core/secrets.ts';
import type { Store } from '../core/store.ts';

export interface StoreOptions {
  /** Where to start looking for the package.json beside which the default store lies. Default: the working directory. */
  near?: string;
  /** Whether to create a store that isn't there. Default true. */
  create?: boolean;
}

/** Opens `sqlite:PATH`, a bare path or `memory:`. With no URL it opens `MILLRACE_STORE`, or else `.millrace/store.db`. */
export async function openStore(url?: string, { near = '.', create = true }: StoreOptions = {}): Promise<Store> {
  url ??= process.env.MILLRACE_STORE || join(packageFolder(resolve(near)), '.millrace', 'store.db');
  const { IN_MEMORY, openSqliteStore } = await import('./sql/sqlite-store.ts');
  const path = url.replace(/^sqlite:(?:\/\/)?/, '');
  if (url === 'memory:' || path === IN_MEMORY) return openSqliteStore(IN_MEMORY, true);
  if (path === '' || (path === url && /^[a-z][\w+.-]+:/i.test(url))) {
    throw new RefusedError(`the store must be sqlite:PATH, a file's path or memory:, but it is '${redact(url)}'`);
  }
  return openSqliteStore(resolve(path), create);
}

/** The nearest folder at or above `start` that holds a package.json, or else `start`. */
function packageFolder(start: string): string {
  for (let folder = start; ; folder = dirname(folder)) {
    // An installed package is erased by the next install.
    if (existsSync(join(folder, 'package.json')) && !folder.split(sep).includes('node_modules')) return folder;
    if (dirname(folder) === folder) return start;
  }
}
