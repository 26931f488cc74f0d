import { job, replayDeadLetters, startJob } from 'millrace';
import { expect, onTestFinished } from 'vitest';
import { atEveryStep } from '../support/crashes.ts';
import { deadLetters, testStore } from '../support/flows.ts';

/** One job on one store, which can be run, and replayed into, as often as a test likes. */
export async function jobBench(url: string, build, definition = {}) {
  const store = await testStore(url);
  const subject = job({ name: 'test', build, ...definition });
  const start = (options = {}) => {
    const execution = startJob(subject, { store, grace: 0, ...options });
    onTestFinished(async () => {
      execution.stop();
      await execution.finished;
    });
    return execution;
  };
  return {
    store,
    job: subject,
    start,
    run: (options = {}) => start(options).finished,
    letters: () => deadLetters(store),
    replay: (filter = {}, options = {}) => replayDeadLetters(store, filter, { job: subject, ...options }),
  };
}

/** Gives a message back, unless it is among the broken ones. */
export function failing<T>(...messages: T[]) {
  const broken = new Set(messages);
  const calls: T[] = [];
  const pass = (message: T) => {
    calls.push(message);
    if (broken.has(message)) throw new RangeError(`${String(message)} is broken`);
    return message;
  };
  return { broken, calls, pass };
}

/** Checks the sum at each stage over all that the store's checkpoints count, and that nothing is left in the flow. */
export async function expectBalanced(store) {
  const entries = await store.state.scan({ from: 'work/', to: 'work0' }, 100_000);
  const totals = new Map<string, number[]>();
  for (const { key, value } of entries.filter((entry) => entry.key.includes('/checkpoint/'))) {
    const { counts } = JSON.parse(value.replace(/^\$/, '')) as { counts: Record<string, Record<string, number>> };
    for (const [stage, each] of Object.entries(counts)) {
      const name = key.split('/checkpoint/')[0] + stage;
      const [gap = 0, held = 0] = totals.get(name) ?? [];
      const gone = each.out! + each.filtered! + each.merged! + each.dead! + each.held!;
      totals.set(name, [gap + each.in! + each.created! - gone, held + each.held!]);
    }
  }
  expect(totals.size).toBeGreaterThan(0);
  expect([...totals].filter(([, [gap, held]]) => gap !== 0 || held !== 0)).toEqual([]);
}

/** Each step on SQLite. On MongoDB, which is slower, every third, and so ones both before and after a commit. */
export function atSteps(kind: string, scenario: (step: number) => Promise<number>) {
  return atEveryStep((index) => scenario(kind === 'sqlite' ? index : 3 * index));
}
