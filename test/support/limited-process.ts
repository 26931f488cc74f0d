// For tests that use vitest's fake timers.
import { pino } from 'pino';
import { vi } from 'vitest';
import { inChannel } from '../../src/core/call-scope.ts';
import { OutageError } from '../../src/core/errors.ts';
import { Limiter } from '../../src/throttle/limiter.ts';
import type { MemoryRecords } from '../../src/throttle/memory-records.ts';
import { ratesOption } from '../../src/throttle/rate.ts';
import { range } from './flows.ts';

export const pass = (time) => vi.advanceTimersByTimeAsync(time);
export const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
export const rates = (given) => ratesOption(given, 'rate');

/** A process with a limiter. `delay` is how long its store takes to answer. */
export function processOn(store: MemoryRecords, { rate = [] as unknown, delay = 0, ...settings }) {
  const stop = new AbortController();
  const lastWork: (() => Promise<void>)[] = [];
  const state = { isDead: false, isCutOff: false };
  const remote =
    (work) =>
    async (...args) => {
      if (delay > 0) await sleep(delay);
      if (state.isCutOff) throw new OutageError('the store is down');
      return state.isDead ? new Promise(() => {}) : work(...args);
    };
  const records = {
    now: () => store.now(),
    get: remote(store.get.bind(store)),
    compareAndSet: remote(store.compareAndSet.bind(store)),
  };
  const scope = {
    log: pino({ level: 'silent' }),
    signal: stop.signal,
    shared: { records, atEnd: (work) => void lastWork.push(work) },
  };
  const limiter = new Limiter({ name: 'quota', rate: rates(rate), ...settings });
  const times: number[] = [];
  const acquire = (request?) => inChannel(scope, () => limiter.acquire(request));
  async function call(request, length) {
    const permit = await acquire(request);
    permit.sent();
    for (let unit = 0; unit < (request.cost ?? 1); unit++) times.push(performance.now());
    if (length > 0) await sleep(length);
    permit.release();
  }
  return {
    times,
    state,
    acquire,
    /** Callers that always want more. Returns how many calls they have made so far. */
    work: (callers, request = {}, length = 0) => {
      let calls = 0;
      const loop = async () => {
        for (; ; calls++) await call(request, length);
      };
      for (const _ of range(callers)) loop().catch(() => {});
      return () => calls;
    },
    kill: () => {
      state.isDead = true;
      stop.abort();
    },
    end: async () => {
      stop.abort();
      for (const work of lastWork) await work();
    },
  };
}

export function busiest(times: number[], window) {
  const sorted = times.toSorted((a, b) => a - b);
  let first = 0;
  return sorted.reduce((most, time, last) => {
    while (time - sorted[first]! > window) first++;
    return Math.max(most, last - first + 1);
  }, 0);
}
