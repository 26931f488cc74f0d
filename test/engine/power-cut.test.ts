import { read } from 'millrace';
import { expect, test } from 'vitest';
import { listSink, listSource, range, run, testStore } from '../support/flows.ts';

/** The store as a host has it whose power fails at its `cutAt`th commit. `reboot` takes back all that was not on disk. */
function withPowerCut(store, cutAt) {
  const unsynced: [string, string | undefined][] = [];
  let commits = 0;
  async function commit(fence, { changes, ...rest }) {
    if (++commits >= cutAt) throw new Error('the power is off');
    const all: [string, string | undefined][] = [...changes];
    const before = await store.state.get(all.map(([key]) => key));
    await store.lanes.commit(fence, { changes: all, ...rest });
    if (rest.isFleeting) unsynced.unshift(...all.map(([key], at): (typeof all)[0] => [key, before[at]]));
    else unsynced.length = 0;
  }
  async function reboot() {
    const fence = { name: 'reboot', token: await store.lanes.acquire('reboot', '{}', 1000) };
    await store.lanes.commit(fence, { changes: unsynced });
  }
  return { store: { ...store, lanes: { ...store.lanes, commit } }, reboot };
}

/** As a file is, and a table. */
const fileOf = (items) => ({ ...listSource<number>(items), fingerprint: async () => 'same' });
const table = () => ({ ...listSink<number>(), readMarker: async () => 0 });

/** Cuts the power at each commit in turn, and last after the end. Each time the job is then run to its end. */
async function atEachCut(prepare) {
  for (let cutAt = 1, hasEnded = false; !hasEnded; cutAt++) {
    const { build, check } = prepare();
    const store = await testStore();
    const host = withPowerCut(store, cutAt);
    const definition = { identity: 'params' };
    hasEnded = (await run(build, { store: host.store, definition })).status === 'completed';
    await host.reboot();
    expect(await run(build, { store, definition })).toMatchObject({ status: 'completed', completedBefore: hasEnded });
    check();
  }
}

test('after a power cut at any commit, each row is written once, and a job that has completed stays so', async () => {
  await atEachCut(() => {
    const sink = table();
    return {
      build: () => read(fileOf(range(6)), { chunk: 2 }).write(sink),
      check: () => expect(sink.rows).toEqual(range(6)),
    };
  });
});

test('after a power cut at any commit, a call has the key that it had before', async () => {
  await atEachCut(() => {
    const sink = table();
    const keys = new Set();
    return {
      build: () =>
        read(fileOf(range(4)), { chunk: 2 })
          .transform((n, { idempotencyKey }) => (keys.add(idempotencyKey), n))
          .write(sink),
      check: () => expect([sink.rows, keys.size]).toEqual([range(4), 4]),
    };
  });
});
