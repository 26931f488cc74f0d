import type * as driver from './driver.ts';

export type PostgresDriver = typeof driver;

/** `pg` is an optional peer, so only jobs that use PostgreSQL load it. */
export function loadPostgres(): Promise<PostgresDriver> {
  return import('./driver.ts');
}
