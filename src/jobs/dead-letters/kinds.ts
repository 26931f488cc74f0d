import { decode } from '../../core/codec.ts';
import { getValue, pagesUnder } from '../../core/keyspace.ts';
import type { State, Store } from '../../core/store.ts';
import { letterKeys, type LetterKind, type LetterSource, type LetterTally } from '../../engine/dead-letter.ts';
import { type DeadLetterFilter, filterOption, fitsKind, jobInstanceOf } from './filter.ts';

export type KindFilter = Pick<DeadLetterFilter, 'job' | 'instance' | 'step' | 'partition' | 'stage' | 'error'>;

/** The letters of one instance that failed at one stage with one kind of error. */
export interface Bin extends LetterSource, LetterKind {
  count: number;
  /** Followed by their ids. */
  index: string;
}

export interface DeadLetterGroup extends LetterKind {
  job: string;
  step?: string;
  count: number;
}

/** The bins that have letters, from the tallies alone. */
export async function binsOf(state: State, filter: KindFilter): Promise<Bin[]> {
  const { job, instance } = filter;
  const bins = new Map<string, Bin>();
  for await (const page of pagesUnder(state, letterKeys.tallies(job, job && instance))) {
    for (const { value } of page) {
      const { kinds, made: _made, ...source } = decode(value) as LetterTally;
      for (const [digest, kind] of Object.entries(kinds)) {
        if (!fitsKind(filter, source, kind)) continue;
        const index = `${letterKeys.index(source.job, source.instance)}${digest}/`;
        bins.set(index, { ...source, ...kind, index, count: kind.count + (bins.get(index)?.count ?? 0) });
      }
    }
  }
  return [...bins.values()].filter(({ count }) => count > 0);
}

/** How many letters there are for each job, step, stage and kind of error, the most first. It reads none of them. */
export async function summarizeDeadLetters(store: Store, filter: KindFilter = {}): Promise<DeadLetterGroup[]> {
  const groups = new Map<string, DeadLetterGroup>();
  for (const { job, step, stage, error, count } of await binsOf(store.state, filterOption(filter, 'the filter'))) {
    const name = JSON.stringify([job, step, stage, error]);
    const before = groups.get(name)?.count ?? 0;
    groups.set(name, { job, ...(step !== undefined && { step }), stage, error, count: before + count });
  }
  return [...groups.values()].toSorted((a, b) => b.count - a.count);
}

/**
 * How many letters a job has ever made, and how many of them are left. Ids can't tell which are new, since lanes commit
 * out of their order. `made` may be too low while tallies are being removed, but is never too high.
 */
export async function letterTotals(state: State, job: string): Promise<{ made: number; left: number }> {
  const totals = { made: (await getValue<number>(state, letterKeys.madeBefore(job))) ?? 0, left: 0 };
  for await (const page of pagesUnder(state, letterKeys.tallies(job))) {
    for (const { value } of page) {
      const { made, kinds } = decode(value) as LetterTally;
      totals.made += made;
      for (const { count } of Object.values(kinds)) totals.left += count;
    }
  }
  return totals;
}

/** The instances, of jobs and of their steps and partitions, that have letters or are in the middle of a replay. */
export async function instancesWithDeadLetters({ state }: Pick<Store, 'state'>): Promise<Set<string>> {
  const instances = (await binsOf(state, {})).map(({ instance }) => instance);
  for await (const page of pagesUnder(state, letterKeys.rounds()))
    for (const { value } of page) instances.push((decode(value) as LetterSource).instance);
  return new Set(instances.flatMap((instance) => [instance, jobInstanceOf(instance)]));
}
