import type * as driver from './driver.ts';

export type MongoDriver = typeof driver;

/** The driver takes long to load, so only jobs that use MongoDB do. */
export function loadMongo(): Promise<MongoDriver> {
  return import('./driver.ts');
}
