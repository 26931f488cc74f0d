import type { Records } from './store.ts';

/** What an execution shares with all others on its store. */
export interface Shared {
  readonly records: Records;
  /** Set if the execution is a service, which never ends: how long its poll waits when nothing is new. */
  readonly pollEvery?: number | undefined;
  /** Has the work done when the execution ends, before its store closes. */
  atEnd(work: () => Promise<void>): void;
}
