import { describe } from 'vitest';
import { folder } from './folder.ts';
import { describeWith } from './servers.ts';

/** The same suite on SQLite and on MongoDB. `newStore` gives the URL of one that is empty. */
export function describeStores(define: (newStore: () => Promise<string>, kind: 'sqlite' | 'mongodb') => void) {
  describe('on SQLite', () => {
    define(async () => folder().path('store.db'), 'sqlite');
  });
  describeWith('on MongoDB', ['mongodb'], (server) => define(() => server.database(), 'mongodb'));
}
