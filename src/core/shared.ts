import type { Records } from './store.ts';

/** What an execution shares with all others on its store. */
export interface Shared {
  readonly records: Records;
  /** Has the work done when the execution ends, before its store closes. */
  atEnd(work: () => Promise<void>): void;
}
