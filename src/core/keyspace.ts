import { decode } from './codec.ts';
import type { StageState, StateEntry } from './component.ts';
import type { Entry, KeyRange, State } from './store.ts';

const PAGE = 1000;

/** A whole number as a key that sorts by value. */
export function sortable(number: number): string {
  return String(number).padStart(16, '0');
}

export function withPrefix(prefix: string): KeyRange {
  return { from: prefix, to: `${prefix}\x7f` };
}

/** The least key above this one. */
export function after(key: string): string {
  return `${key}\x01`;
}

export async function getValue<V>(state: State, key: string): Promise<V | undefined> {
  const [text] = await state.get([key]);
  return text === undefined ? undefined : (decode(text) as V);
}

export async function* scanValues<V>(state: State, prefix: string): AsyncGenerator<V> {
  for await (const { value } of scanAll(withPrefix(prefix), (range) => state.scan(range, 200)))
    yield decode(value) as V;
}

/** The keys of a range, `size` at a time. */
export async function* keysIn(state: State, { ...range }: KeyRange, size: number): AsyncGenerator<string[]> {
  for (let page; (page = await state.scanKeys(range, size)).length > 0; range.from = after(page.at(-1)!)) {
    yield page;
    if (page.length < size) return;
  }
}

export async function* pagesUnder(state: State, prefix: string): AsyncGenerator<Entry[]> {
  const range = withPrefix(prefix);
  for (let page; (page = await state.scan(range, PAGE)).length > 0; range.from = after(page.at(-1)!.key)) yield page;
}

type Removal = [key: string, value: undefined];

/** Deletes the keys with this prefix, in commits of a bounded size. It reads no value. */
export async function removeUnder(
  state: State,
  prefix: string,
  commit: (removals: Removal[]) => unknown,
  atOnce: number = PAGE,
): Promise<void> {
  for await (const page of keysIn(state, withPrefix(prefix), atOnce)) await commit(page.map((key) => [key, undefined]));
}

/** The same as changes, for one commit. */
export async function removalsUnder(state: State, prefix: string): Promise<Removal[]> {
  const all: Removal[] = [];
  await removeUnder(state, prefix, (removals) => all.push(...removals));
  return all;
}

export function entriesIn<V>(state: StageState, prefix: string, atOnce: number = 200): AsyncGenerator<StateEntry<V>> {
  return scanAll(withPrefix(prefix), ({ from, to }) => state.scan<V>(from, to, atOnce));
}

export async function* scanAll<Found extends { key: string }>(
  { ...range }: KeyRange,
  scan: (range: KeyRange) => Promise<Found[]>,
): AsyncGenerator<Found> {
  for (;;) {
    const entries = await scan(range);
    if (entries.length === 0) return;
    yield* entries;
    range.from = after(entries.at(-1)!.key);
  }
}

/** The layout of the keyspace. It is part of the store's format. */
export const keys = {
  /** The latest instance of a job with these parameters. */
  instance: (subject: string): string => `instance/${subject}`,
  /** A completed instance that is no longer the latest, by the fingerprint of its input. */
  completed: (subject: string, fingerprint: string): string => `completed/${subject}/${fingerprint}`,
  /** Followed by an execution's id, which sorts newest first. */
  executions: 'execution/',
  /** Followed by the ids of the executions, of one job or of all, that have what `term` names. */
  executionIndex: (job: string | undefined, term: string): string => `index/${term}/${job ?? '*'}/`,
  /** All else that history has of an execution lies under this. */
  history: (execution: string): string => `history/${execution}/`,
  /** Followed by a step's name, and a partition's id. */
  steps: (execution: string): string => `history/${execution}/step/`,
  /** Followed by a line's number. */
  logs: (execution: string): string => `history/${execution}/log/`,
  /** The lines of other processes, oldest first, until the execution has numbered them. */
  postedLogs: (execution: string): string => `history/${execution}/posted/`,
  /** Among the records: the executions that are asked to stop, how long history is kept, and when it was last pruned. */
  stopRequests: 'history/stops',
  retention: 'history/retention',
  prunedAt: 'history/pruned',
  /** Followed by a letter's id, which sorts oldest first. */
  deadLetters: (job?: string): string => (job === undefined ? 'dead/' : `dead/${job}/`),
  /** Followed by the name of a results collection. */
  resultNames: 'results/',
  /** Followed by the keys of a shared queue. */
  queue: (name: string): string => `queue/${name}/`,
  /** All that belongs to an instance lies under this. */
  work: (instance: string): string => `work/${instance}/`,
  /** Followed by a lane's name. */
  checkpoints: (instance: string): string => `work/${instance}/checkpoint/`,
  /** The stages and lanes, as the flow last ran. */
  shape: (instance: string): string => `work/${instance}/shape`,
  /** What a sink has committed, and the commit that it may be making. */
  delivery: (instance: string, sink: string): string => `work/${instance}/sink/${sink}/delivery`,
  prepared: (instance: string, sink: string): string => `work/${instance}/sink/${sink}/prepared`,
  /** Followed by the stage's own keys. */
  stage: (instance: string, stage: string): string => `work/${instance}/stage/${stage}/`,
};
