import { spawn } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { listExecutions } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeStores } from '../support/stores.ts';
import { heldKeys, range, storedResults, testStore, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** Payments come in rounds, each of which has work for all shards, and leaves groups open. */
const [ACCOUNTS, GROUP, ROUND, MESSAGES] = [24, 7, 48, 336];

/** Runs the lanes that it is told, and starts each again whenever it ends. */
const WORKER = `import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { job, openStore, poll, results, startJob, startShard } from 'millrace';

const [url, ...lanes] = process.argv.slice(2);
const payments = {
  identity: 'payments',
  openReader: async (_context, position = 0) => ({
    async read(max) {
      const length = Math.min(max, readFileSync(new URL('arrived', import.meta.url)).length - position);
      const values = Array.from({ length }, () => ({ id: position, account: position++ % ${ACCOUNTS} }));
      return length > 0 ? { values, position } : 'end';
    },
    close() {},
  }),
};
const sums = job({
  name: 'sums',
  build: () =>
    poll(payments, { every: '50ms', pageSize: 20 })
      .queue('q', { capacity: 60, shards: { count: 4, by: 'account' } })
      .transform((payment) => (console.log('working'), sleep(4, payment)))
      .aggregateBy('account', { size: ${GROUP} })
      .transform(({ parts }) => parts.map(({ id }) => id))
      .write(results('groups')),
});
const store = await openStore(url);
for (const lane of lanes)
  void (async () => {
    for (;;) {
      const run = lane === 'source' ? startJob(sums, { store, leavesShards: true }) : await startShard(sums, lane, { store });
      const { status, error } = await run.finished;
      console.log(lane, status, error?.message);
      await sleep(300);
    }
  })();`;

const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 90_000, interval: 20 });

describeStores((newStore, kind) => {
  test('the groups are exact while workers are killed, or paused until they have lost their shards', async () => {
    const [home, url] = [folder(), await newStore()];
    const store = await testStore(url);
    const module = home.write('worker.js', WORKER);
    const said: string[] = [];

    function worker(lanes: string[]) {
      const env = { ...process.env, MILLRACE_LOG_LEVEL: 'silent' };
      const child = spawn(process.execPath, [module, url, ...lanes], { env, stdio: ['ignore', 'pipe', 'inherit'] });
      onTestFinished(() => void child.kill('SIGKILL'));
      const own = { child, lanes, output: '', closed: once(child, 'close') };
      child.stdout.on('data', (data) => {
        own.output += data;
        said.push(String(data));
      });
      return own;
    }

    const arrive = (count: number) => appendFileSync(home.path('arrived'), '.'.repeat(count));

    async function interrupt(busy: ReturnType<typeof worker>, after: number, signal: NodeJS.Signals) {
      busy.output = '';
      arrive(ROUND);
      await until(() => busy.output.includes('working'));
      await setTimeout(after);
      busy.child.kill(signal);
    }

    home.write('arrived', '');
    const workers = [worker(['source', 'q#1']), worker(['q#2', 'q#3']), worker(['q#4'])];
    for (const [turn, life] of fc.sample(fc.noBias(fc.nat(60)), { seed: 5, numRuns: 5 }).entries()) {
      const killed = workers[turn % 3]!;
      await interrupt(killed, life, 'SIGKILL');
      await killed.closed;
      workers[turn % 3] = worker(killed.lanes);
    }

    // A process that is paused in a SQLite transaction keeps all others out.
    if (kind !== 'sqlite') {
      const paused = workers[1]!;
      await interrupt(paused, 0, 'SIGSTOP');
      const { subject } = (await toArray(listExecutions(store)))[0]!;
      // Its leases run out now, and not 15 seconds later.
      for (const name of paused.lanes.map((lane) => `${subject}/${lane}`))
        await store.lanes.renew([{ name, token: (await store.lanes.holding(name))?.token ?? 0 }], 0);
      const successor = worker(paused.lanes);
      arrive(ROUND);
      await until(() => successor.output.includes('working'));
      paused.child.kill('SIGCONT');
      await until(() => paused.output.includes('running-elsewhere'));
    }
    if (kind === 'sqlite') arrive(2 * ROUND);

    await until(async () => (await storedResults(store, 'groups')).length >= MESSAGES / GROUP);
    await until(async () => (await heldKeys(store)).length === 0);
    const groups = (await storedResults(store, 'groups')) as number[][];
    for (const account of range(ACCOUNTS, 0))
      expect(groups.filter(([id]) => id! % ACCOUNTS === account)).toEqual(
        range(MESSAGES / ACCOUNTS / GROUP, 0).map((group) =>
          range(GROUP, group * GROUP).map((place) => place * ACCOUNTS + account),
        ),
      );
    expect(said.join('')).not.toContain('failed');
    expect((await toArray(listExecutions(store)))[0]!.totals).toMatchObject({ read: MESSAGES, written: groups.length });
  }, 300_000);
});
