import { existsSync, readFileSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { from, read } from 'millrace';
import { amqp } from 'millrace/channels';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { inBroker, testQueue } from '../../support/amqp.ts';
import { cli, jsonLines, launch } from '../../support/cli.ts';
import { capturedLog, deadLetters, gate, listSink, range, run, start, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { describeWith } from '../../support/servers.ts';

const linesOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : []);

describeWith(
  'RabbitMQ, with real processes',
  ['rabbitmq'],
  (server) => {
    /** A module with a job of a new name. `note(text)` adds a line to a file, and `until(name)` waits for a file. */
    function project(flow: string, { top = '', definition = '' } = {}) {
      const { path, write, store } = folder();
      const name = randomUUID();
      const text = `
        import { appendFileSync, existsSync } from 'node:fs';
        import { setTimeout } from 'node:timers/promises';
        import { from, job, poll, read } from 'millrace';
        import { Limiter } from 'millrace/kit';
        import { amqp, jsonl } from 'millrace/channels';
        const broker = amqp('${server.process.url}');
        const numbers = (count) => from(Array.from({ length: count }, (_, index) => index + 1));
        const note = (text) => appendFileSync('notes', text + '\\n');
        const until = async (name) => { while (!existsSync(name)) await setTimeout(10); };
        ${top}
        export default job({ name: '${name}', ${definition} build: ({ params }) => ${flow} });`;
      write('flow.js', text);
      const options = { cwd: path() };
      return {
        name,
        text,
        write,
        options,
        store,
        notes: () => linesOf(path('notes')),
        output: () => jsonLines(readFileSync(path('out.jsonl'), 'utf8')),
        reader: (...args) => launch(['run', 'flow.js', ...args], options),
        async worker({ module = 'flow.js', env = {}, args = [] as string[] } = {}) {
          const worker = launch(['serve', module, '--port', '0', ...args], { ...options, env });
          await worker.said('taking remote chunks');
          return worker;
        },
      };
    }

    test('output is exact through kills of readers and workers, and a crash of the broker', async () => {
      const { url } = server.process;
      const [input, between] = [await testQueue(url, 'quorum'), await testQueue(url, 'classic')];
      await input.put(range(1200));
      // RabbitMQ 3.10 loses a quorum queue if it crashes within a second of making it.
      await withQueue(input.name, '[ok = dets:sync(Table) || Table <- dets:all()]');
      const first = project(
        `read(broker.queue('${input.name}'), { chunk: 20 })
          .transform(async (n) => (await setTimeout(5), note(n), await until('go-' + Math.floor(n / 250)), -n),
            { remote: broker.workers(), concurrency: 10 })
          .write(broker.queue('${between.name}'))`,
      );
      const second = project(`poll(broker.queue('${between.name}')).write(jsonl('out.jsonl'))`);
      let [reader, follower] = [first.reader(), second.reader()];
      // On the reader's store, a worker would resume the killed run by itself.
      const startWorkers = () =>
        Promise.all(['a.db', 'b.db'].map((store) => first.worker({ args: ['--store', store] })));
      let workers = await startWorkers();
      onTestFailed(() => console.error([reader, ...workers].map(({ output }) => output.stderr).join('\n')));
      const faults = [
        async () => {
          for (const { child, ended } of workers) if (child.kill('SIGKILL')) await ended;
          workers = await startWorkers();
        },
        async () => {
          for (const { child, ended } of [reader, follower]) if (child.kill('SIGKILL')) await ended;
          [reader, follower] = [first.reader(), second.reader()];
        },
        () => server.process.restart(),
        async () => void workers[0]!.child.kill('SIGTERM'),
      ];
      for (const [index, fault] of faults.entries()) {
        first.write(`go-${index}`, '');
        const highest = () => Math.max(...first.notes().map(Number));
        await expect.poll(highest, { timeout: 90_000 }).toBeGreaterThanOrEqual(250 * (index + 1));
        await fault();
      }
      first.write('go-4', '');
      expect(await reader.ended).toMatchObject({ code: 0 });
      expect(await workers[0]!.ended).toMatchObject({ code: 0 });
      follower.child.kill('SIGKILL');
      await follower.ended;
      expect(await second.reader('--drain').ended).toMatchObject({ code: 0 });
      expect(second.output().toSorted((a, b) => b - a)).toEqual(range(1200).map((n) => -n));
      expect([await input.depth(), await between.depth()]).toEqual([0, 0]);
    }, 300_000);

    /** Evaluates Erlang for the one queue whose name has this text: `Queue` is its record, and `Member` its Raft server. */
    async function withQueue(text: string, code: string) {
      const named = `binary:match(element(4, amqqueue:get_name(Q)), <<"${text}">>) =/= nomatch`;
      const find = `[Queue] = [Q || Q <- rabbit_amqqueue:list(), ${named}], Member = amqqueue:get_pid(Queue)`;
      expect(await inBroker(server, `${find}, ${code}, done`)).toContain('{ok, done}');
    }

    test('a work queue that a crash has left with no leader is replaced', async () => {
      const flow = project(
        `read(numbers(3)).transform((n) => -n, { remote: broker.workers() }).write(jsonl('out.jsonl'))`,
      );
      await flow.worker();
      // As when the broker starts, and finds that the queue's server was never registered on disk.
      await withQueue(
        flow.name,
        'ok = ra:force_delete_server(quorum_queues, Member), rabbit_quorum_queue:recover(<<"/">>, [Queue])',
      );
      expect(await flow.reader().ended).toMatchObject({ code: 0 });
      expect(flow.output()).toEqual([-1, -2, -3]);
    }, 120_000);

    test('a quorum queue that is silent is an outage for its reader and writer, and is not taken for empty', async () => {
      const { url } = server.process;
      const [input, output] = [await testQueue(url, 'quorum'), await testQueue(url, 'quorum')];
      await input.put(range(200));
      const [sink, started, silent, { log, lines }] = [listSink(), gate(), gate(), capturedLog()];
      const slow = async (number) => (started.open(), await silent.opened, number);
      const reading = start(() => read(amqp(url).queue(input.name), { chunk: 3 }).transform(slow).write(sink), { log });
      await started.opened;
      for (const { name } of [input, output]) await withQueue(name, 'ok = sys:suspend(Member)');
      silent.open();
      const writing = start(() => read(from(range(3))).write(amqp(url).queue(output.name)), { log });
      const said = (text) => expect.poll(() => JSON.stringify(lines), { timeout: 60_000 }).toContain(text);
      try {
        await said(`the queue '${input.name}' has not answered for 10s`);
        await said(`${output.name} takes no messages for now: its confirms have not come in 10s`);
      } finally {
        for (const { name } of [input, output]) await withQueue(name, 'ok = sys:resume(Member)');
      }
      expect(await writing.finished).toMatchObject({ status: 'completed' });
      expect(await reading.finished).toMatchObject({ status: 'completed' });
      expect(sink.rows.toSorted((a, b) => Number(a) - Number(b))).toEqual(range(200));
      expect(await output.depth()).toBe(3);
    }, 120_000);

    test('a flow says that it has no worker, takes none with another module, and keeps its order on two', async () => {
      const flow = project(
        `read(numbers(200))
          .transform(async (n) => (note(process.pid), await until('go'), await setTimeout(n % 7), { n, at: new Date(n) }),
            { remote: broker.workers(), concurrency: 4 })
          .split(({ n, at }) => [n, at.getTime()], { remote: broker.workers() })
          .write(jsonl('out.jsonl'))`,
      );
      flow.write('other.js', flow.text.replace('{ n, at: ', '{ n: -n, at: '));
      await flow.worker({ module: 'other.js' });
      const reader = flow.reader();
      await reader.said('transform-1 has no worker at amqp://127.0.0.1');
      expect(flow.notes()).toEqual([]);
      const workers = await Promise.all([flow.worker(), flow.worker()]);
      await expect.poll(() => new Set(flow.notes())).toEqual(new Set(workers.map(({ child }) => `${child.pid}`)));
      flow.write('go', '');
      expect(await reader.ended).toMatchObject({ code: 0 });
      expect(flow.output()).toEqual(range(200).flatMap((n) => [n, n]));
      expect(flow.notes()).toHaveLength(200);
    });

    test('a worker gets no chunks while a file that its module imports is of another version', async () => {
      const flow = project(
        `read(numbers(2)).transform((n) => price(n), { remote: broker.workers() }).write(jsonl('out.jsonl'))`,
        {
          top: "import { price } from './price.js';",
        },
      );
      flow.write('price.js', "import { RATE } from './rate.js'; export const price = (n) => n * RATE;");
      flow.write('rate.js', "import './price.js'; export const RATE = 2;");
      await flow.worker();
      flow.write('rate.js', "import './price.js'; export const RATE = 3;");
      const reader = flow.reader();
      await reader.said('transform-1 has no worker at amqp://127.0.0.1');
      await flow.worker();
      expect([(await reader.ended).code, flow.output()]).toEqual([0, [3, 6]]);
    });

    test('a worker refuses a chunk whose function differs, and the job fails at its outageLimit', async () => {
      const flow = project(`read(numbers(1)).transform(fn, { remote: broker.workers() }).write(jsonl('out.jsonl'))`, {
        top: 'const fn = process.env.OLD ? (n) => note(n) : (n) => n;',
        definition: "outageLimit: '1s',",
      });
      await flow.worker({ env: { OLD: '1' } });
      const { code, stderr } = await flow.reader().ended;
      expect([code, flow.notes()]).toEqual([1, []]);
      expect(stderr).toContain("refuses it: its function of transform-1 differs from the reader's");
    });

    test("a stalled worker's chunk is done by another, and its late reply is passed over", async () => {
      const flow = project(
        `read(numbers(30))
          .transform(async (n) => (note(n), await until(process.env.GO + (n === 30 ? '-last' : '')), n),
            { remote: broker.workers({ resendAfter: '100ms' }) })
          .write(jsonl('out.jsonl'))`,
      );
      const { child: stalled } = await flow.worker({ env: { GO: 'late' } });
      const reader = flow.reader();
      await expect.poll(flow.notes).toContain('1');
      stalled.kill('SIGSTOP');
      flow.write('now', '');
      await flow.worker({ env: { GO: 'now' } });
      await expect.poll(() => flow.notes().filter((note) => note === '1').length).toBeGreaterThan(1);
      stalled.kill('SIGCONT');
      flow.write('late', '');
      await expect.poll(flow.notes).toContain('30');
      for (const name of ['now-last', 'late-last']) flow.write(name, '');
      expect(await reader.ended).toMatchObject({ code: 0 });
      expect(flow.output()).toEqual(range(30));
    });

    test("errors, retries, timeouts, parameters and quotas are as in place, and a worker's secret stays there", async () => {
      const flow = project(
        `read(numbers(5), { skip: { limit: 2 } })
          .transform(async (n, { attempt, idempotencyKey, signal }) => {
            (await limiter.acquire()).release();
            if (n === 2) note(idempotencyKey);
            if (n === 2 && attempt === 1) throw new Error('again');
            if (n === 3) throw new RangeError('no use of ' + env('API_TOKEN'));
            if (n === 4) await setTimeout(600_000, 0, { signal });
            return n * params.times;
          }, { remote: workers, timeout: '1s', retry: { maxAttempts: 2, backoff: 1 } })
          .write(jsonl(params.times === '10' ? 'out.jsonl' : params.times + '.jsonl'))`,
        {
          top: `import { env } from 'millrace';
import { limitOptions } from 'millrace/kit';
            export const workers = broker.workers();
            const limiter = new Limiter({ name: 'provider', rate: limitOptions.rate('100/s', 'rate') });
            const validate = ({ times, apiKey }) =>
              times ? { value: { times, apiKey } } : { issues: [{ message: 'missing', path: ['times'] }] };`,
          definition: "params: { '~standard': { version: 1, vendor: 'test', validate } },",
        },
      );
      await flow.worker({ env: { API_TOKEN: 'only-the-worker' } });
      expect(await flow.reader('times=10').ended).toMatchObject({ code: 0 });
      expect(flow.output()).toEqual([10, 20, 50]);
      expect(flow.notes()).toEqual([flow.notes()[0], flow.notes()[0]]);
      expect((await deadLetters(await testStore(flow.store))).map(({ error }) => [error.name, error.message])).toEqual([
        ['RangeError', 'no use of ***'],
        ['TimeoutError', 'it took longer than its timeout of 1s'],
      ]);

      const { code, stderr } = await flow.reader('times=2', 'apiKey=abcdef').ended;
      expect(code).toBe(2);
      expect(stderr).toContain("the parameter 'apiKey' would go through the broker, but it holds a secret");
      const elsewhere = await flow.reader('times=3', '--store', 'memory:').ended;
      expect(elsewhere.stderr).toContain('needs the same --store as the reader');
    });

    test('a message that ends each worker becomes a bad record, and takes no other with it', async () => {
      const flow = project(
        `read(numbers(8), { skip: { limit: 1 } })
          .transform((n) => (n === 3 ? process.kill(process.pid, 'SIGKILL') : n), { remote: broker.workers(), concurrency: 4 })
          .write(jsonl('out.jsonl'))`,
      );
      const { ended } = flow.reader();
      while (await Promise.race([flow.worker().then((worker) => worker.ended), ended.then(() => false)]));
      expect(await ended).toMatchObject({ code: 0 });
      expect(flow.output()).toEqual([1, 2, 4, 5, 6, 7, 8]);
    }, 120_000);

    test('a dry run needs no worker', async () => {
      const flow = project(
        `read(numbers(2)).transform(note, { remote: broker.workers() }).filter(() => false).write(jsonl('out.jsonl'))`,
      );
      expect(await cli(['run', 'flow.js', '--dry-run'], flow.options)).toMatchObject({ code: 0 });
      expect(flow.notes()).toEqual(['1', '2']);
    });

    test('a blocked connection is waited out, up to the outageLimit', async () => {
      const queue = await testQueue(server.process.url);
      const alarm = '{resource_limit, disk, node()}';
      const clear = () => inBroker(server, `rabbit_alarm:clear_alarm(${alarm})`).then(() => {});
      await inBroker(server, `rabbit_alarm:set_alarm({${alarm}, []})`);
      onTestFinished(clear);
      const { log, lines } = capturedLog();
      const flow = (first) => () => read(from(range(3, first))).write(amqp(server.process.url).queue(queue.name));
      const execution = start(flow(1), { log });
      await expect.poll(() => JSON.stringify(lines)).toContain('takes no messages for now: the broker is low on disk');
      const { error } = await run(flow(101), { definition: { outageLimit: '200ms' } });
      expect(error?.message).toContain("That has lasted 200ms, the job's outageLimit");
      await clear();
      expect(await execution.finished).toMatchObject({ status: 'completed' });
      expect((await queue.take()).map(({ text }) => Number(text)).filter((n) => n < 100)).toEqual([1, 2, 3]);
    });

    test("a message above the broker's limit is a bad record", async () => {
      const [queue, store] = [await testQueue(server.process.url), await testStore()];
      const limit = (bytes) =>
        inBroker(
          server,
          `application:set_env(rabbit, max_message_size, ${bytes}), persistent_term:put(max_message_size, ${bytes})`,
        );
      await limit(1000);
      onTestFinished(() => limit(2 ** 27).then(() => {}));
      const sink = amqp(server.process.url).queue(queue.name, { format: 'text' });
      await run(() => read(from(['a', 'x'.repeat(2000), 'b']), { skip: { limit: 1 } }).write(sink), { store });
      expect((await deadLetters(store))[0]!.error.message).toBe('it has 2000 bytes, and the broker takes 1000');
      expect(new Set((await queue.take()).map(({ text }) => text))).toEqual(new Set(['a', 'b']));
    });
  },
  { own: true },
);
