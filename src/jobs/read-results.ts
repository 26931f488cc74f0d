import { from, Observable } from 'rxjs';
import { sleep, systemClock } from '../core/clock.ts';
import { option } from '../core/options.ts';
import type { Results, Store, StoredResult } from '../core/store.ts';
import { Outages } from '../engine/outages.ts';

export interface Result<T = unknown> {
  /** Counts all results that the collection has ever had, from 1. */
  sequence: number;
  value: T;
  /** How many results the cap removed between the last one that was read and this one. */
  missed: number;
}

export interface ReadResultsOptions {
  /** Starts after the result with this number. By default it starts at the oldest that is kept. */
  after?: number;
  /** Waits for new results, also through outages, until `signal` fires. */
  follow?: boolean;
  signal?: AbortSignal;
  /** Told every few seconds what a follower is waiting out. */
  onOutage?: (message: string) => void;
}

const FOLLOW_EVERY = 50;

/** The names of the collections that jobs have written to, empty ones included. */
export function listResults({ results }: Pick<Store, 'results'>): AsyncGenerator<string> {
  return results.names();
}

/** Results, oldest first. */
export async function* readResults<T = unknown>(
  { results }: Pick<Store, 'results'>,
  name: string,
  options: ReadResultsOptions = {},
): AsyncGenerator<Result<T>> {
  const { after, follow = false, signal } = options;
  option.name(name, 'the name of the results');
  let last = after;
  while (!signal?.aborted) {
    const from = last ?? 0;
    // The signal ends the loop, and is no error.
    const page = await asFollower(() => results.read(name, from, 1000), options).catch((error: unknown) => {
      if (signal?.aborted) return [];
      throw error;
    });
    yield* resultsOf<T>(page, last);
    last = page.at(-1)?.sequence ?? last;
    if (page.length > 0) continue;
    if (!follow) return;
    last ??= 0;
    await sleep(systemClock, FOLLOW_EVERY, signal).catch(() => {});
  }
}

/** The same as an Observable. Each subscription reads for itself, and unsubscribing ends it. */
export function observeResults<T = unknown>(
  store: Pick<Store, 'results'>,
  name: string,
  options: ReadResultsOptions = {},
): Observable<Result<T>> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, unsubscribed.signal]) : unsubscribed.signal;
    subscriber.add(() => unsubscribed.abort());
    from(readResults<T>(store, name, { ...options, signal })).subscribe(subscriber);
  });
}

/**
 * At most `limit` results and a few megabytes, oldest first: those after a number, or else the newest. `next` is the
 * `after` of the page that follows.
 */
export async function pageResults<T = unknown>(
  { results }: Pick<Store, 'results'>,
  name: string,
  { after, limit }: { after?: number | undefined; limit: number },
): Promise<{ items: Result<T>[]; next: number }> {
  option.name(name, 'the name of the results');
  const from = after ?? Math.max(0, (await newestSequence(results, name)) - limit);
  const page = await results.read(name, from, limit);
  return { items: resultsOf(page, after), next: page.at(-1)?.sequence ?? from };
}

function resultsOf<T>(page: StoredResult[], last: number | undefined): Result<T>[] {
  return page.map(({ sequence, value }, index) => ({
    sequence,
    value: value as T,
    missed: sequence - (page[index - 1]?.sequence ?? last ?? sequence - 1) - 1,
  }));
}

/** Results can only be read forwards, so it takes ever longer steps until it is past the end, and then shorter ones. */
async function newestSequence(results: Results, name: string): Promise<number> {
  let newest = 0;
  for (let step = 1, isPastEnd = false; step >= 1; step = isPastEnd ? step / 2 : step * 8) {
    const [found] = await results.read(name, newest + step - 1, 1);
    if (found) newest = found.sequence;
    else isPastEnd = true;
  }
  return newest;
}

/** Does `work` once, or with `follow` until no outage fails it. */
export function asFollower<T>(work: () => Promise<T>, { follow, signal, onOutage }: ReadResultsOptions): Promise<T> {
  if (!follow) return work();
  const outages = new Outages(Infinity, systemClock, { warn: (_fields, message) => onOutage?.(message) });
  return outages.outlast(work, signal ?? new AbortController().signal);
}
