import { from, job, read, results, serve, type ServeOptions, systemClock } from 'millrace';
import { expect, onTestFinished } from 'vitest';
import { capturedLog, storedResults, testStore } from './flows.ts';

/** A clock that stands still until it is set. Its timers are short, so that the service soon notices. */
function settableClock(start: string) {
  let time = Date.parse(start);
  return {
    now: () => time,
    setTimer: (_delay, callback) => systemClock.setTimer(5, callback),
    set: (text) => void (time = Date.parse(text)),
    pass: (length) => void (time += length),
  };
}

/** A store and a clock, on which replicas can be started in this process. They are stopped when the test ends. */
export async function fleet(start = '2027-01-04T00:00:00.500Z') {
  const store = await testStore();
  const clock = settableClock(start);
  const { log, lines } = capturedLog();
  return {
    store,
    clock,
    lines,
    stored: (name) => storedResults(store, name),
    replica: async (served, options: ServeOptions = {}) => {
      const service = await serve(served, { store, clock, log, http: false, ...options });
      onTestFinished(() => service.stop());
      const status = (name = service.jobs()[0]!.name) => service.jobs().find((found) => found.name === name)!;
      return Object.assign(service, {
        status,
        /** Waits until the job's status has these fields. */
        reaches: (expected, name?) => expect.poll(() => status(name), { interval: 5 }).toMatchObject(expected),
      });
    },
  };
}

/** A job that writes its scheduled time, or else its parameters, to the results of its name, after `work`. */
export function stampJob(
  name,
  { work = async (_stamp): Promise<unknown> => undefined, ...definition } = {} as Record<string, unknown> & {
    work?: (stamp) => Promise<unknown>;
  },
) {
  return job({
    name,
    ...definition,
    build: ({ params, scheduledAt }) =>
      read(from([scheduledAt?.toISOString() ?? params]))
        .transform(async (stamp) => (await work(stamp), stamp))
        .write(results(name)),
  });
}
