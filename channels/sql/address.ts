import { resolve } from 'node:path';
import { RefusedError } from 'millrace';
import { redact, sqlServerAt } from 'millrace/kit';
import { lazy } from '../lazy.ts';
import type { Dialect } from './dialect.ts';

/** Where a database is. */
export interface Address {
  /** What its driver is given. */
  url: string;
  /** With no user or secret in it. */
  location: string;
  loadDialect(): Promise<Dialect>;
}

const DIALECTS: Record<string, () => Promise<{ dialect: Dialect }>> = {
  postgres: () => import('./postgres/dialect.ts'),
  mysql: () => import('./mysql/dialect.ts'),
};

const loadSqlite = lazy(async () => (await import('./sqlite/dialect.ts')).dialect);

export function addressOf(url: string): Address {
  const path = /^sqlite:(?:\/\/)?(.+)$/.exec(url)?.[1];
  if (path !== undefined && path !== ':memory:') {
    const file = resolve(path);
    return { url: file, location: file, loadDialect: loadSqlite };
  }
  const server = sqlServerAt(url);
  if (!server) {
    // What is no URL may be a list of settings with a password among them.
    const given = /^(?:[\w+.:-]*(?:\/|$)|\$\w+$)/.test(url) ? `, but it is '${redact(url)}'` : '';
    throw new RefusedError(
      `the database URL must be postgres://…, mysql://… or sqlite:PATH, with the path of a file${given}`,
    );
  }
  return {
    url,
    location: server.location,
    loadDialect: async () => (await server.withDriver(DIALECTS[server.kind]!)).dialect,
  };
}
