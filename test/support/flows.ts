import { job, listDeadLetters, openStore, readResults, RowsRefusedError, type Source, startJob } from 'millrace';
import { memorySink, memorySource } from 'millrace/testing';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';

export const range = (count, from = 1) => Array.from({ length: count }, (_, index) => from + index);

export async function toArray<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A source over a list that may grow. `reads` has the `max` of each call. */
export function listSource<T>(items: T[]): Source<T, number> & { reads: number[]; position: number } {
  return {
    identity: 'list',
    reads: [],
    position: 0,
    async openReader(context, position) {
      const reader = await memorySource(items).openReader(context, position);
      return {
        ...reader,
        read: async (max) => {
          this.reads.push(max);
          const page = await reader.read(max);
          if (typeof page === 'object') this.position = page.position;
          return page;
        },
      };
    },
  };
}

/** A sink with a marker, as a database would keep it. */
export function listSink<T>({
  refuse = (_row: T): unknown => false,
  beforeCommit = async () => {},
  afterCommit = () => {},
} = {}) {
  const rows: T[] = [];
  const commits: number[] = [];
  function accept(given: T[]) {
    const refused = given.flatMap((row, index) => (refuse(row) ? [{ index, error: new Error('refused') }] : []));
    if (refused.length > 0) throw new RowsRefusedError(refused);
    for (const row of given) rows.push(row);
    commits.push(given.length);
  }
  return { ...memorySink('the list sink', { beforeCommit, accept, afterCommit }), rows, commits };
}

export async function testStore(url = 'memory:', options = {}) {
  const store = await openStore(url, options);
  onTestFinished(() => store.close());
  return store;
}

/** Starts a job made of one flow. It is stopped when the test ends. */
export function start(build, { definition = {}, ...options }: Record<string, unknown> = {}) {
  const execution = startJob(job({ name: 'test', build, ...(definition as object) }), {
    store: 'memory:',
    grace: 0,
    ...options,
  });
  onTestFinished(async () => {
    execution.stop();
    await execution.finished;
  });
  return execution;
}

export const run = (build, options = {}) => start(build, options).finished;

export const deadLetters = (store) => toArray(listDeadLetters(store));

export const storedResults = async (store, name) => (await toArray(readResults(store, name))).map(({ value }) => value);

/** The keys under which stages hold messages. */
export async function heldKeys(store) {
  const entries = await store.state.scan({ from: 'work/', to: 'work0' }, 100_000);
  return entries.map(({ key }) => key).filter((key) => key.includes('/held/'));
}

export function capturedLog() {
  const lines: Record<string, unknown>[] = [];
  return { lines, log: pino({ level: 'info' }, { write: (line) => lines.push(JSON.parse(line)) }) };
}

/** A promise that the test resolves. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
