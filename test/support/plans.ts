import { job, read, startJob, step, task } from 'millrace';
import { onTestFinished } from 'vitest';
import { listSink, listSource, testStore } from './flows.ts';

/** A store, and tasks that note their calls. One fails while its name is in `broken`. */
export async function planBench(url = 'memory:') {
  const store = await testStore(url);
  const calls: string[] = [];
  const broken = new Set<string>();
  const call = (name) => {
    calls.push(name);
    if (broken.has(name)) throw new Error(`${name} is broken`);
  };
  const start = (build, { definition = {}, ...options }: Record<string, unknown> = {}) => {
    const execution = startJob(job({ name: 'test', build, ...(definition as object) }), { store, ...options });
    onTestFinished(async () => {
      execution.fail(new Error('the test has ended'));
      await execution.finished;
    });
    return execution;
  };
  return {
    store,
    calls,
    broken,
    start,
    run: (build, options = {}) => start(build, options).finished,
    noting: (name, options = {}) => task(name, () => call(name), options),
    /** A step over the numbers, in chunks of two, that fails at each whose `NAME NUMBER` is broken. */
    copying: (name, numbers: number[], sink = listSink<number>(), options = {}) => {
      const flow = read(listSource(numbers), { chunk: 2 }).transform((n) => {
        if (broken.has(`${name} ${n}`)) throw new Error(`${n} is broken`);
        return n;
      });
      return step(name, flow.write(sink), options);
    },
  };
}

export const statuses = ({ steps }: { steps?: { name: string; status: string; passedOver?: boolean }[] }) =>
  steps!.map(({ name, status, passedOver }) => `${name} ${passedOver ? 'passed over' : status}`);

export const untilAborted = (signal: AbortSignal) =>
  new Promise<void>((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
