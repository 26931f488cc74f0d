import { readFileSync } from 'node:fs';
import { findExecutions, listWorkers } from 'millrace';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { jsonLines } from '../support/cli.ts';
import { range, storedResults, testStore } from '../support/flows.ts';
import { describeWith } from '../support/servers.ts';
import { lanesByHost, workerProject } from '../support/workers.ts';

const HOUR = 3_600_000;
const COUNT = 1200;
const ACCOUNTS = 12;
const GROUP = 5;

/** Six end early, and six stay open until the end: as many as three workers run at once. */
const SIZES = range(12).map((number) => (number % 2 === 0 ? COUNT : 3));

const LOAD = `export default job({
  name: 'load',
  build: () =>
    sequence(
      step('rows', read(numbers(${JSON.stringify(SIZES)}), { partitions: { threads: 2 } })
        .transform((row) => sleep(2, row))
        .write(jsonl('rows.jsonl'))),
      step('count', ({ outcome }) => read(from([outcome('rows').written])).write(results('counted'))),
    ),
});`;

const AMQP = "import { amqp } from 'millrace/channels';\n";

/** A worker that went by its own clock would find the open groups idle for too long. */
const sums = (version, queue) => `${AMQP}export default job({
  name: 'sums',
  build: () =>
    poll(numbers([Infinity]), { every: '100ms' })
      .transform(({ n }) => ({ n, account: n % ${ACCOUNTS}, version: ${version} }), { name: 'account' })
      .queue('accounts', { shards: { count: 4, by: 'account' } })
      .aggregateBy('account', { size: ${GROUP}, idle: '30m' })
      .transform(({ parts }) => parts.map(({ n }) => n))
      .write(${queue}),
});`;

const collect = (queue) => `${AMQP}export default job({
  name: 'collect',
  build: () => poll(${queue}).write(results('groups')),
});`;

const GROUPS = range(COUNT)
  .filter((n) => (n - 1) % (ACCOUNTS * GROUP) < ACCOUNTS)
  .map((first) => range(GROUP, 0).map((at) => first + at * ACCOUNTS));

for (const kind of ['postgres', 'mongodb'] as const)
  describeWith(
    `three workers on ${kind}`,
    [kind, 'rabbitmq'],
    (server, broker) => {
      test('output is exact through a kill, a pause, a cut, wrong clocks, a crash of the broker and a rolling upgrade', async () => {
        const url = await server.database();
        const store = await testStore(url);
        const home = workerProject();
        const minute = (new Date().getUTCMinutes() + 30) % 60;
        const queue = `amqp('${broker.process.url}').queue('groups', { create: 'quorum' })`;
        home.module('load', LOAD);
        home.module('sums', sums(1, queue));
        home.module('collect', collect(queue));
        home.module(
          'later',
          `export default job({ name: 'later', schedule: { cron: '${minute} * * * *', timeZone: 'UTC' }, build: () => read(from([1])).write(results('early')) });`,
        );
        const all: Awaited<ReturnType<typeof home.worker>>[] = [];
        const start = async (host, ahead) => all[all.push(await home.worker(url, host, { ahead })) - 1]!;
        onTestFailed(() => all.forEach(({ host, output }) => console.error(host, output.stderr)));
        const soon = <T>(look: () => Promise<T>) => expect.poll(look, { timeout: 120_000, interval: 200 });
        const groups = () => storedResults(store, 'groups');
        async function isShared(hosts, kinds = ['flow', 'shard']) {
          const even = Object.fromEntries(hosts.map((host) => [host, 6 / hosts.length]));
          await soon(() => lanesByHost(store, ...kinds)).toEqual(even);
        }

        // Input keeps coming, so that each fault meets work in flight.
        let [gate, most] = [0, COUNT / 2];
        const feed = setInterval(() => home.open((gate = Math.min(gate + 3, most))), 250);
        onTestFinished(() => clearInterval(feed));

        const [a, b, c] = await Promise.all([start('a', 0), start('b', HOUR), start('c', -HOUR)]);
        expect(await a.launch('load')).toMatchObject({ status: 'started' });
        await isShared(['a', 'b', 'c']);
        await isShared(['a', 'b', 'c'], ['partition']);
        await soon(async () => (await groups()).length).toBeGreaterThan(0);

        // Its shards then have groups that the broker has not confirmed, which others must send.
        await broker.process.crash();
        most = COUNT - 1;
        const waitsToSend = ({ output }) => /"shard":.*"msg":.*amqp:/.test(output.stderr);
        await soon(async () => [a, b, c].some(waitsToSend)).toBe(true);
        const before = (await groups()).length;
        a.child.kill('SIGKILL');
        b.child.kill('SIGSTOP');
        c.link.isCut = true;
        const [d] = await Promise.all([start('d', HOUR), broker.process.restart()]);
        await isShared(['d']);
        await soon(() => lanesByHost(store, 'execution')).toEqual({ d: 1 });
        await soon(() => lanesByHost(store, 'partition')).toEqual({ d: 2 });
        await soon(async () => (await groups()).length).toBeGreaterThan(before);

        b.child.kill('SIGCONT');
        c.link.isCut = false;
        await isShared(['b', 'c', 'd']);

        home.module('sums', sums(2, queue));
        for (const [at, old] of [b, c, d].entries()) {
          const fresh = await start(`new-${at}`, (1 - at) * HOUR);
          await fresh.said('module differs');
          old.child.kill('SIGTERM');
          expect((await old.ended).code).toBe(0);
        }
        await isShared(['new-0', 'new-1', 'new-2']);
        await soon(async () => (await listWorkers(store)).flatMap(({ leaves }) => leaves)).toEqual([]);

        clearInterval(feed);
        home.open(COUNT);
        const total = SIZES.reduce((sum, size) => sum + size);
        await soon(() => storedResults(store, 'counted')).toEqual([total]);
        const rows = jsonLines(readFileSync(home.path('rows.jsonl'), 'utf8'));
        expect(rows).toEqual(SIZES.flatMap((size, part) => range(size).map((n) => ({ part, n }))));
        await soon(async () => (await groups()).length).toBeGreaterThanOrEqual(GROUPS.length);
        expect(((await groups()) as number[][]).toSorted((one, other) => one[0]! - other[0]!)).toEqual(GROUPS);
        expect((await findExecutions(store, { job: 'later' })).executions).toEqual([]);
        await soon(async () => (await findExecutions(store, { job: 'load' })).executions[0]?.status).toBe('completed');
      }, 400_000);
    },
    { own: true },
  );
