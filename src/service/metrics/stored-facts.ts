import { abortable } from '../../core/clock.ts';
import type { Store } from '../../core/store.ts';
import { countDeadLetters } from '../../jobs/dead-letters/list.ts';
import { findExecutions, latestExecutions } from '../../jobs/history/executions.ts';
import { noteStatus, SUCCESSES } from '../../telemetry/observe.ts';

/** What was read stands for this many times as long as reading took, up to a limit, so scrapes can't load the store. */
const FRESH = { rests: 100, most: 10_000 };

/** Metrics matter most when the store is down, so a scrape waits no longer for it. */
const READ_WITHIN = 2000;

/** What the store knows of some jobs, from before this process started and from other replicas. */
export class StoredFacts {
  /** Unresolved ones, by job. */
  readonly deadLetters = new Map<string, number>();
  isStoreUp = true;
  readonly #store: Store;
  readonly #jobs: readonly string[];
  /** Each job's latest execution and its status, when its last success was looked up. */
  readonly #seen = new Map<string, string>();
  #reading: Promise<void> | undefined;
  #staleAt = 0;

  constructor(store: Store, jobs: readonly string[]) {
    this.#store = store;
    this.#jobs = jobs;
  }

  /** If the store doesn't answer, what was last read stands. */
  async refresh(): Promise<void> {
    if (performance.now() < this.#staleAt) return;
    this.#reading ??= this.#read().finally(() => (this.#reading = undefined));
    this.isStoreUp = await abortable(this.#reading, AbortSignal.timeout(READ_WITHIN)).then(
      () => true,
      () => false,
    );
  }

  async #read(): Promise<void> {
    const store = this.#store;
    const startedAt = performance.now();
    const latest = await latestExecutions(store, this.#jobs);
    await Promise.all(
      latest.map(async ({ job, id, status, startedAt: began, endedAt = began }) => {
        if (this.#seen.get(job) === id + status) return;
        const [success] = (await findExecutions(store, { job, status: SUCCESSES, limit: 1 })).executions;
        if (success?.endedAt) noteStatus(job, success.status, +success.endedAt);
        noteStatus(job, status, +endedAt);
        this.#seen.set(job, id + status);
      }),
    );
    await Promise.all(this.#jobs.map(async (job) => this.deadLetters.set(job, await countDeadLetters(store, { job }))));
    const now = performance.now();
    this.isStoreUp = true;
    this.#staleAt = now + Math.min(FRESH.most, (now - startedAt) * FRESH.rests);
  }
}
