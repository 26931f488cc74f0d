import { existsSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { env } from '../core/env.ts';
import { RefusedError } from '../core/errors.ts';
import { redact } from '../core/secrets.ts';
import { sqlServerAt } from '../core/sql-server.ts';
import type { Store } from '../core/store.ts';
import { isMongoUrl, mongoAddress } from '../mongo/address.ts';

export interface StoreOptions {
  /** Where to start looking for the package.json beside which the default store lies. Default: the working directory. */
  near?: string;
  /** Whether to create a store that isn't there. Default true. */
  create?: boolean;
  /** The URL of a MongoDB server for results. Default: `MILLRACE_RESULTS`, or else they are in the store. */
  results?: string | undefined;
}

/** Where results can be read: a store, or a MongoDB server that holds only them. */
export type ResultsPlace = Pick<Store, 'results' | 'close'>;

/** For a MongoDB URL that names none. */
const DEFAULT_DATABASE = 'millrace';

/**
 * Opens `sqlite:PATH`, a bare path, `postgres://…`, `mongodb://…` or `memory:`. With no URL it opens `MILLRACE_STORE`,
 * or else `.millrace/store.db`.
 */
export async function openStore(
  url?: string,
  { near = '.', create = true, results }: StoreOptions = {},
): Promise<Store> {
  url ??= env('MILLRACE_STORE', '') || join(ownFolder(near), 'store.db');
  return withResultsAt(await openAt(url, create), resultsUrl(results));
}

/** The URL of the server for results, if one is given or set. */
export function resultsUrl(given: string | undefined): string | undefined {
  return given ?? (env('MILLRACE_RESULTS', '') || undefined);
}

/** The results on a MongoDB server, which may be a standalone one. It connects on first use. */
export async function openResults(url: string): Promise<ResultsPlace> {
  if (!isMongoUrl(url)) {
    throw new RefusedError(`results must be at a mongodb:// or mongodb+srv:// URL, but are at '${redact(url)}'`);
  }
  const address = mongoAddress(url, DEFAULT_DATABASE);
  return (await import('./mongo/mongo-store.ts')).openMongoResults(address);
}

/** The store, with its results on another server if `url` names one. Closing it closes both, and so does a refusal. */
export async function withResultsAt(store: Store, url: string | undefined): Promise<Store> {
  if (url === undefined) return store;
  try {
    const place = await openResults(url);
    return { ...store, results: place.results, close: () => place.close().finally(() => store.close()) };
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function openAt(url: string, create: boolean): Promise<Store> {
  if (isMongoUrl(url)) {
    const address = mongoAddress(url, DEFAULT_DATABASE);
    return (await import('./mongo/mongo-store.ts')).openMongoStore(address, create);
  }
  const server = sqlServerAt(url);
  if (server?.kind === 'postgres')
    return (await server.withDriver(() => import('./sql/postgres-store.ts'))).openPostgresStore(server, create);
  const { IN_MEMORY, openSqliteStore } = await import('./sql/sqlite-store.ts');
  const path = url.replace(/^sqlite:(?:\/\/)?/, '');
  if (url === 'memory:' || path === IN_MEMORY) return openSqliteStore(IN_MEMORY, true);
  if (path === '' || (path === url && /^[a-z][\w+.-]+:/i.test(url))) {
    throw new RefusedError(
      `the store must be sqlite:PATH, a file's path, a postgres:// or mongodb:// URL, or memory:, but it is '${redact(url)}'`,
    );
  }
  return openSqliteStore(resolve(path), create);
}

/** Where Millrace keeps the files of the project that `near` lies in. */
export function ownFolder(near: string): string {
  return join(packageFolder(resolve(near)), '.millrace');
}

/** The nearest folder at or above `start` that holds a package.json, or else `start`. */
function packageFolder(start: string): string {
  for (let folder = start; ; folder = dirname(folder)) {
    // An installed package is erased by the next install.
    if (existsSync(join(folder, 'package.json')) && !folder.split(sep).includes('node_modules')) return folder;
    if (dirname(folder) === folder) return start;
  }
}
