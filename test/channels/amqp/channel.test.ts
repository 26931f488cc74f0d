import { randomUUID } from 'node:crypto';
import { from, job, OutageError, poll, read, startDryRun } from 'millrace';
import { amqp } from 'millrace/channels';
import { sinkChecks, sourceChecks } from 'millrace/testing';
import { expect, onTestFinished, test } from 'vitest';
import { onBroker, testQueue, urlOf } from '../../support/amqp.ts';
import { describeChecks } from '../../support/checks.ts';
import { capturedLog, deadLetters, gate, listSink, range, run, start, testStore } from '../../support/flows.ts';
import { cuttingProxy } from '../../support/proxy.ts';
import { describeWith } from '../../support/servers.ts';

/** The start of the frames basic.ack and basic.publish. */
const [ACK, PUBLISH] = ['\0\x3c\0\x50', '\0\x3c\0\x28'];

const noId = () => ({});

describeWith('RabbitMQ', ['rabbitmq'], (server) => {
  const broker = () => amqp(urlOf(server));
  const queueOf = (type?, more?) => testQueue(urlOf(server), type, more);

  /** A broker whose connection is cut at the first frame of a kind. */
  async function cutAt(frame: string, when: 'before' | 'after') {
    const proxy = await cuttingProxy(urlOf(server), (sent) => proxy.cuts === 0 && sent.includes(frame) && when);
    return Object.assign(amqp(proxy.url), { proxy });
  }

  for (const [type, polling] of [
    ['classic', true],
    ['quorum', true],
    ['classic', false],
  ] as const) {
    const checks = sourceChecks({
      polling,
      async create(records) {
        const queue = await queueOf(type, type === 'quorum' ? { 'x-delivery-limit': 1000 } : {});
        await queue.put(records);
        return { source: broker().queue(queue.name), add: queue.put };
      },
    });
    describeChecks(`a ${type} queue that is ${polling ? 'polled' : 'read'}`, checks);
  }

  describeChecks(
    'a queue that is written',
    sinkChecks({
      delivery: 'at least once',
      bad: { id: Promise.resolve() },
      async create() {
        const queue = await queueOf();
        return {
          sink: broker().queue(queue.name),
          read: async () => (await queue.take()).map(({ text }) => JSON.parse(text)),
        };
      },
    }),
  );

  test.for(['classic', 'quorum'])('a %s queue keeps its order as the prefetch grows, and ends empty', async (type) => {
    const [queue, sink] = [await queueOf(type), listSink()];
    await queue.put(range(5000));
    await run(() => read(broker().queue(queue.name), { chunk: 1500 }).write(sink));
    expect(sink.rows).toEqual(range(5000));
    expect(sink.commits).toEqual([1500, 1500, 1500, 500]);
    expect(await queue.depth()).toBe(0);
  });

  test.for(['classic', 'quorum'])(
    'the prefetch of a %s queue fills a slow stage, and leaves the rest',
    async (type) => {
      const [queue, sink, slow] = [await queueOf(type), listSink(), gate()];
      await queue.put(range(5000));
      let running = 0;
      const execution = start(() =>
        read(broker().queue(queue.name))
          .transform(async (number) => (running++, await slow.opened, number), { concurrency: 100 })
          .write(sink),
      );
      await expect.poll(() => running).toBe(100);
      expect(await queue.depth()).toBeGreaterThan(4000);
      slow.open();
      await execution.finished;
      expect(sink.rows).toEqual(range(5000));
    },
  );

  test('what has not committed is not acknowledged', async () => {
    const queue = await queueOf();
    await queue.put(range(5));
    const sink = listSink({ beforeCommit: () => Promise.reject(new Error('no')) });
    expect(await run(() => read(broker().queue(queue.name)).write(sink))).toMatchObject({ status: 'failed' });
    await expect.poll(queue.depth).toBe(5);
  });

  test('messages whose acknowledgement was lost are recognised', async () => {
    const [queue, sink, cut] = [await queueOf(), listSink(), await cutAt(ACK, 'before')];
    await queue.put(range(50));
    const summary = await run(() => read(cut.queue(queue.name), { chunk: 10 }).write(sink));
    expect([summary.status, cut.proxy.cuts, sink.rows]).toEqual(['completed', 1, range(50)]);
  });

  test('a read that reconnects does not end while the broker keeps messages for a lost connection', async () => {
    const [queue, { log, lines }] = [await queueOf(), capturedLog()];
    let commits = 0;
    const sink = listSink({
      async beforeCommit() {
        if (++commits === 1) throw new OutageError('down');
      },
    });
    await queue.put(range(50));
    const [held, dropped] = [gate(), gate()];
    const ghost = onBroker(urlOf(server), async (channel) => {
      await channel.prefetch(5);
      await channel.consume(queue.name, () => held.open());
      await dropped.opened;
    });
    await held.opened;
    const execution = start(() => read(broker().queue(queue.name)).write(sink), { log });
    await expect.poll(() => JSON.stringify(lines)).toContain('has another consumer');
    await expect.poll(() => sink.rows).toHaveLength(45);
    dropped.open();
    await ghost;
    expect(await execution.finished).toMatchObject({ status: 'completed', written: 50 });
  });

  test('a message that is published twice counts once, but one id may have several bodies', async () => {
    const [queue, sink] = [await queueOf(), listSink()];
    await queue.put(['placed', 'placed', 'paid'], () => ({ messageId: 'order-7' }));
    await queue.put(['tick', 'tick'], noId);
    await run(() => read(broker().queue(queue.name)).write(sink));
    expect(sink.rows).toEqual(['placed', 'paid', 'tick', 'tick']);
  });

  test.for([
    ['dead-letter', range(100), 60],
    ['drop', range(100), 0],
    ['repeat', [...range(60), ...range(100)], 0],
  ] as const)('redeliveries with no id, under inDoubt: %s', async ([inDoubt, rows, letters]) => {
    const [queue, cut, store] = [await queueOf(), await cutAt(ACK, 'before'), await testStore()];
    const sink = listSink();
    await queue.put(range(60), noId);
    const options = { chunk: 60, skip: { limit: 100 } };
    const source = cut.queue<number>(queue.name, inDoubt === 'dead-letter' ? {} : { inDoubt });
    let isFirst = true;
    const addMore = async (number) => {
      if (isFirst) await queue.put(range(40, 61), noId);
      isFirst = false;
      return number;
    };
    await run(() => read(source, options).transform(addMore).write(sink), { store });
    expect(sink.rows).toEqual(rows);
    expect((await deadLetters(store)).map(({ error }) => error.name)).toEqual(Array(letters).fill('InDoubtError'));
  });

  test('messages in doubt do not pause a polling flow', async () => {
    const [queue, cut, sink] = [await queueOf(), await cutAt(ACK, 'before'), listSink()];
    await queue.put(range(5), noId);
    const store = await testStore();
    start(() => poll(cut.queue(queue.name), { pauseAfter: 1 }).write(sink), { store });
    await expect.poll(async () => (await deadLetters(store)).length).toBeGreaterThan(0);
    await queue.put([6], noId);
    await expect.poll(() => sink.rows).toEqual(range(6));
  });

  test('what is remembered is bounded', async () => {
    const [queue, store] = [await queueOf(), await testStore()];
    await queue.put(range(40_000), (number) => ({ messageId: `${number}`, persistent: false }));
    await run(() => poll(broker().queue(queue.name, { remember: 1 })).write(listSink()), { store, drain: true });
    const entries = await store.state.scan({ from: '', to: '~' }, 100_000);
    const size = entries.reduce((sum, { key, value }) => sum + (key.includes('/seen/') ? value.length : 0), 0);
    expect(size / 16).toBeGreaterThan(30_000);
    expect(size / 16).toBeLessThan(36_000);
  });

  test('a replacement character is text', async () => {
    const [queue, sink] = [await queueOf(), listSink()];
    await queue.put(['\uFFFD']);
    await run(() => read(broker().queue(queue.name)).write(sink));
    expect(sink.rows).toEqual(['\uFFFD']);
  });

  test.for(['classic', 'quorum'])('a chunk fills from a %s queue that has a single active consumer', async (type) => {
    const [queue, sink] = [await queueOf(type, { 'x-single-active-consumer': true }), listSink()];
    await queue.put(range(100));
    await run(() => read(broker().queue(queue.name), { chunk: 40 }).write(sink));
    expect(sink.rows).toEqual(range(100));
  });

  test('a body that does not parse is a dead letter, which names the message', async () => {
    const [queue, sink, store] = [await queueOf(), listSink(), await testStore()];
    const bodies = ['\uFEFF{"n":9007199254740993}', '{"n":', '\xff', '2'];
    let id = 0;
    await queue.put(
      bodies.map((body) => Buffer.from(body, body === '\xff' ? 'latin1' : 'utf8')),
      () => ({ messageId: `m ${++id}` }),
    );
    await run(() => read(broker().queue(queue.name), { skip: { limit: 2 } }).write(sink), { store });
    expect(sink.rows).toEqual([{ n: 9007199254740993n }, 2]);
    expect((await deadLetters(store)).map(({ place, error }) => `${place}: ${error.message}`)).toEqual([
      expect.stringContaining(`queue ${queue.name} message m 2: its body is not JSON`),
      expect.stringContaining('message m 3: its body is not UTF-8'),
    ]);
    expect(await queue.depth()).toBe(0);
  });

  test('a cancelled consumer is an outage, after which the flow goes on', async () => {
    const [queue, sink, { log, lines }] = [await queueOf(), listSink(), capturedLog()];
    await queue.put([1]);
    start(() => poll(broker().queue(queue.name, { create: 'quorum' })).write(sink), { log });
    await expect.poll(() => sink.rows).toEqual([1]);
    await queue.remove();
    await expect.poll(() => queue.depth().catch(() => 'missing')).toBe(0);
    await queue.put([2]);
    await expect.poll(() => sink.rows).toEqual([1, 2]);
    expect(JSON.stringify(lines)).toContain('the broker has cancelled the consumer');
  });

  test('a dry run takes, publishes and creates nothing', async () => {
    const [input, missing] = [await queueOf('quorum'), `test-${randomUUID()}`];
    await input.put(range(30));
    const output = broker().queue(missing, { create: 'quorum' });
    const copy = job({ name: 'copy', build: () => poll(broker().queue(input.name)).write(output) });
    const summary = await startDryRun(copy, { store: await testStore(), onEvent() {} }).finished;
    expect(summary).toMatchObject({ read: 30 });
    await expect.poll(input.depth).toBe(30);
    await expect(onBroker(urlOf(server), (channel) => channel.checkQueue(missing))).rejects.toThrow('NOT_FOUND');
  });

  test('a message that is published again has the same id, and is persistent', async () => {
    const [queue, cut] = [await queueOf('quorum'), await cutAt(PUBLISH, 'after')];
    await run(() => read(from(range(3))).write(cut.queue(queue.name)));
    const taken = await queue.take();
    expect(taken.length).toBeGreaterThan(3);
    expect(new Set(taken.map(({ text, properties }) => `${text} ${properties.messageId}`)).size).toBe(3);
    expect(new Set(taken.map(({ properties }) => properties.messageId)).size).toBe(3);
    expect(taken[0]!.properties).toMatchObject({ deliveryMode: 2, contentType: 'application/json' });
  });

  test('an unroutable message is a bad record, and the others arrive with their keys and headers', async () => {
    const [queue, store, sink] = [await queueOf(), await testStore(), listSink()];
    await onBroker(urlOf(server), async (channel) => {
      await channel.assertExchange(queue.name, 'direct', { autoDelete: true });
      await channel.bindQueue(queue.name, queue.name, 'odd');
    });
    const exchange = broker().exchange<number>(queue.name, {
      routingKey: (number) => (number % 2 ? 'odd' : 'even'),
      id: (number) => number,
      headers: (number) => ({ half: number === 5 ? NaN : number / 2 }),
    });
    await run(() => read(from(range(5)), { skip: { limit: 3 } }).write(exchange), { store });
    const letters = await deadLetters(store);
    expect(
      letters.map(({ message, error }) => [message, error.message]).toSorted(([a], [b]) => Number(a) - Number(b)),
    ).toEqual([
      [2, expect.stringMatching(/unroutable: no queue of .* takes the key 'even'/)],
      [4, expect.stringContaining('unroutable')],
      [5, expect.stringContaining("its header 'half' must be")],
    ]);
    await run(() => read(broker().envelopes(queue.name)).write(sink));
    expect(sink.rows).toEqual(
      [1, 3].map((body) => ({
        body,
        id: `${body}`,
        exchange: queue.name,
        routingKey: 'odd',
        headers: { half: body / 2 },
      })),
    );
  });

  test('half of a surrogate pair is a bad record, wherever in a message it stands', async () => {
    const [queue, store, half] = [await queueOf(), await testStore(), '😀'.slice(0, 1)];
    const sink = broker().queue<string>(queue.name, {
      format: 'text',
      id: (text) => (text === 'id' ? half : text.length),
      headers: (text) => ({ note: text === 'header' ? half : '' }),
    });
    await run(() => read(from([half, 'id', 'header', '😀']), { skip: { limit: 3 } }).write(sink), { store });
    expect((await deadLetters(store)).map(({ error }) => error.message).toSorted()).toEqual(
      ['body', "header 'note'", 'id'].map((part) => `its ${part} has half of a surrogate pair, which UTF-8 can't hold`),
    );
    expect((await queue.take()).map(({ text }) => text)).toEqual(['😀']);
  });

  test('a full queue is an outage, and loses nothing', async () => {
    const queue = await queueOf('classic', { 'x-max-length': 2, 'x-overflow': 'reject-publish' });
    const { log, lines } = capturedLog();
    const execution = start(() => read(from(range(4))).write(broker().queue(queue.name)), { log });
    await expect.poll(() => JSON.stringify(lines)).toContain('It may be full');
    const first = await queue.take();
    expect(await execution.finished).toMatchObject({ status: 'completed', written: 4 });
    expect([...first, ...(await queue.take())].map(({ text }) => text)).toEqual(['1', '2', '3', '4']);
  });

  test('what the broker refuses fails the job at once, by name and with no password', async () => {
    const { log, lines } = capturedLog();
    const errorOf = async (flow) => (await run(() => flow, { log })).error?.message;
    const url = Object.assign(new URL(urlOf(server)), { username: 'nobody', password: 'hunter2%2Fx' });
    expect(await errorOf(read(amqp(url).queue('q')).write(listSink()))).toMatch(/has refused: ACCESS_REFUSED/);
    expect(await errorOf(read(broker().queue('absent')).write(listSink()))).toMatch(/no queue 'absent'.*option create/);
    expect(await errorOf(read(from([1])).write(broker().exchange('absent')))).toMatch(/no exchange 'absent'/);
    expect(JSON.stringify([lines, amqp(url).queue('q').identity])).not.toContain('hunter2');
  });

  test('a queue that is created can be read by a flow that would create another type', async () => {
    const [name, sink] = [`test-${randomUUID()}`, listSink()];
    onTestFinished(() => onBroker(urlOf(server), (channel) => channel.deleteQueue(name).then(() => {})));
    const bytes = [Buffer.from([0, 255]), Buffer.alloc(0)];
    await run(() => read(from(bytes)).write(broker().queue(name, { create: 'quorum', format: 'bytes' })));
    await run(() => read(broker().queue(name, { create: 'classic', format: 'bytes' })).write(sink));
    expect(sink.rows).toEqual(bytes);
  });
});

test.for(['http://host', 'amqp://user:pass/word@host', 'amqp://user:1234#word@host', undefined])(
  'amqp(%s) is refused, and the URL is not shown',
  (url) => expect(() => amqp(url!)).toThrow(/^the first argument of amqp\(\) must be a URL like .* percent-encoded$/),
);
