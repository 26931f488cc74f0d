import { type Flow, poll, read, type Source } from 'millrace';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { listSink, listSource, run, start, testStore } from './flows.ts';

/** Runs a finite flow over the messages. */
export async function through<T>(messages: T[], build: (flow: Flow<T>) => Flow<unknown, unknown[]>, options = {}) {
  const store = await testStore();
  const sink = listSink();
  const clock = new VirtualClock(new Date('2031-01-01'));
  const flow = () => build(read(listSource(messages), options)).write(sink);
  const summary = await clock.runUntil(run(flow, { store, clock }));
  return { ...summary, rows: sink.rows, store };
}

/** A service in virtual time, from 0, that gets each message at the moment it is sent. Rows are `[time, message]`. */
export async function service<T>(build: (flow: Flow<T>) => Flow<unknown, unknown[]>) {
  const clock = new VirtualClock(new Date(0));
  const store = await testStore();
  const sink = listSink();
  const sent: T[] = [];
  const source: Source<T, number> = listSource(sent);
  const flow = (using) => () =>
    using(poll(source, { every: 10 }))
      .transform((message) => [clock.now(), message])
      .write(sink);
  let execution = start(flow(build), { clock, store });
  await clock.advance(0);
  const stop = () => {
    execution.stop();
    return clock.runUntil(execution.finished);
  };
  return {
    store,
    rows: sink.rows,
    stop,
    /** `time` is a multiple of 10, above the last. */
    async sendAt(time: number, ...messages: T[]) {
      await clock.advance(time - 1 - clock.now());
      sent.push(...messages);
      await clock.advance(1);
    },
    waitUntil: (time: number) => clock.advance(time - clock.now()),
    async restart(using = build) {
      await stop();
      execution = start(flow(using), { clock, store });
      await clock.advance(0);
    },
    async drain(using = build) {
      await stop();
      return clock.runUntil(run(flow(using), { clock, store, drain: true }));
    },
  };
}

/** All keys that the stages of this kind have in the store. */
export async function keysOf(store, kind: string) {
  const entries = await store.state.scan({ from: 'work/', to: 'work0' }, 100_000);
  return entries.map(({ key }) => key).filter((key) => key.includes(`/stage/${kind}`));
}
