import { createRequire } from 'node:module';
import { env, followLogs, job, parallel, read, readLogs, serve, step } from 'millrace';
import { pino, symbols } from 'pino';
import { expect, test, vi } from 'vitest';
import { LogBook } from '../../../src/jobs/history/log-book.ts';
import { LogPost } from '../../../src/jobs/history/log-post.ts';
import { describeStores } from '../../support/stores.ts';
import { capturedLog, gate, listSink, listSource, range, run, start, testStore } from '../../support/flows.ts';

const logging = (items, say) =>
  read(listSource<number>(items))
    .transform(async (n, { log }) => (await say(n, log), n))
    .write(listSink());

const messages = async (store, id, query?) => (await readLogs(store, id, query)).lines.map(({ message }) => message);

describeStores((newStore) => {
  test('the lines before a failure are stored, however much another step says', async () => {
    const store = await testStore(await newStore());
    const talked = gate();
    const { execution } = await run(
      () =>
        parallel(
          step(
            'talk',
            logging(range(1500), (n, log) => (log.info(`line ${n}`), n === 1500 && talked.open())),
          ),
          step(
            'fail',
            logging([1], async (_n, log) => {
              log.warn({ account: 7 }, 'this looks wrong');
              await talked.opened;
              throw new Error('and it is');
            }),
          ),
        ),
      { store, grace: '10s' },
    );
    const { lines, ended } = await readLogs(store, execution!, { step: 'fail', level: 'warn' });
    expect([lines[0], ended]).toMatchObject([
      { level: 'warn', message: 'this looks wrong', fields: { account: 7 } },
      true,
    ]);
    const talk = await messages(store, execution, { step: 'talk' });
    expect([talk.length, talk.includes('line 1500'), talk.includes('line 500')]).toEqual([1000, true, false]);
    expect((await readLogs(store, execution!, { tail: 1 })).lines).toMatchObject([
      { level: 'error', message: expect.stringContaining('and it is'), fields: { stack: expect.any(String) } },
    ]);

    const first = await readLogs(store, execution!, { limit: 600 });
    const rest = await readLogs(store, execution!, { after: first.next });
    expect([first.ended, [...first.lines, ...rest.lines]]).toEqual([false, (await readLogs(store, execution!)).lines]);
  });

  test('a follower gets each line once while the job runs, and ends with it', async () => {
    const store = await testStore(await newStore());
    const heard = range(2).map(() => gate());
    const execution = start(() => logging([0, 1], (n, log) => (log.info(`at ${n}`), heard[n].opened)), { store });
    const seen: string[] = [];
    for await (const { message } of followLogs(store, (await execution.started)!)) {
      seen.push(message);
      heard[Number(message.slice(3))]?.open();
    }
    expect(seen).toEqual(['starting', 'at 0', 'at 1', 'completed']);
  });
});

test("a logger of one's own keeps its level and its redaction, and secrets stay out of the store", async () => {
  vi.stubEnv('PARTNER_TOKEN', 'hunter2hunter2');
  const store = await testStore();
  const own: string[] = [];
  const log = pino(
    { level: 'warn', redact: ['card'], messageKey: 'text' },
    { write: (line) => own.push(JSON.parse(line).text) },
  );
  const say = (_n, stageLog) => {
    stageLog.debug('too small');
    stageLog.info({ card: '4111', url: 'https://me:pa55word@host/' }, `sent ${env('PARTNER_TOKEN')}`);
    stageLog.warn('x'.repeat(100_000));
  };
  const { execution } = await run(() => logging([1], say), { store, log });
  expect(own.map((text) => text.length)).toEqual([100_000]);
  expect((await readLogs(store, execution!)).lines.slice(1, -1)).toMatchObject([
    { message: 'sent ***', fields: { card: '[Redacted]', url: 'https://me:***@host/' } },
    { message: `${'x'.repeat(2000)}…` },
  ]);
});

test("a logger from the caller's own copy of pino is masked, keeps its level, and feeds the history", async () => {
  const require = createRequire(import.meta.url);
  for (const path of Object.keys(require.cache))
    if (/node_modules[\\/]pino[\\/]/.test(path)) delete require.cache[path];
  const other = require('pino');
  expect(other.symbols.streamSym).not.toBe(symbols.streamSym);
  vi.stubEnv('PARTNER_TOKEN', 'hunter2hunter2');
  const store = await testStore();
  const own: string[] = [];
  const log = other({ level: 'warn', messageKey: 'text' }, { write: (line) => own.push(JSON.parse(line).text) });
  const say = (_n, stageLog) => stageLog.warn(`sent ${env('PARTNER_TOKEN')}`);
  const { execution } = await run(() => logging([1], say), { store, log });
  expect([own, (await messages(store, execution)).slice(1, -1)]).toEqual([['sent ***'], ['sent ***']]);
});

test("a logger of one's own gets no secret either", async () => {
  vi.stubEnv('PARTNER_TOKEN', 'hunter2hunter2');
  const { lines, log } = capturedLog();
  const say = (_n, stageLog) => stageLog.warn({ url: 'https://me:pa55word@host/' }, `sent ${env('PARTNER_TOKEN')}`);
  await run(() => logging([1], say), { log });
  const service = await serve(job({ name: 'idle', build: () => logging([1], say) }), {
    log,
    store: 'memory:',
    http: false,
  });
  say(1, service.log);
  await service.stop();
  const masked = { msg: 'sent ***', url: 'https://me:***@host/' };
  expect(lines.filter(({ url }) => url)).toMatchObject([masked, masked]);
});

test('a logger is left as it was, so executions that share it keep their own lines', async () => {
  const store = await testStore();
  const { log, lines } = capturedLog();
  const summaries = await Promise.all(
    ['a', 'b'].map((name) =>
      run(() => logging([1], (_n, own) => own.info(name)), { store, log, definition: { name } }),
    ),
  );
  expect(await messages(store, summaries[0].execution)).toEqual(['starting', 'a', 'completed']);
  expect(await messages(store, summaries[1].execution)).toEqual(['starting', 'b', 'completed']);
  expect(lines.filter(({ msg, job }) => msg === job)).toHaveLength(2);
});

test('of many partitions the store holds 5,000 lines in all, and most of the one that failed', () => {
  const book = new LogBook('id');
  const stored = new Map<string, string>();
  function save() {
    const { changes, saved } = book.unsaved();
    for (const [key, value] of changes)
      if (value === undefined) stored.delete(key);
      else stored.set(key, value);
    saved();
  }
  for (const partition of range(200)) {
    for (const n of range(100)) {
      const level = partition === 1 && n === 100 ? 'error' : 'info';
      book.add({ time: 0, level, message: `${n}`, step: 'load', partition: `${partition}` });
    }
    // A commit that fails leaves its lines to the next.
    if (partition % 3 === 0) book.unsaved();
    else save();
  }
  const lines = [...stored.values()].map((line) => JSON.parse(line));
  expect(lines).toHaveLength(5000);
  expect(lines.filter(({ partition }) => partition === '1')).toHaveLength(100);
  expect(lines.filter(({ message }) => message === '100')).toHaveLength(200);
});

test('lines that are posted after an execution has ended follow its own, and a process keeps its latest 1,000', async () => {
  const store = await testStore();
  const { execution } = await run(() => logging([], () => {}), { store });
  const post = new LogPost(store, capturedLog().log, 'test', async () => execution);
  post.log.info('too old');
  await expect.poll(() => messages(store, execution)).toEqual(['starting', 'completed', 'too old']);
  for (const n of range(1200)) post.log.info(`${n}`);
  await post.close();
  const all = ['starting', 'completed', ...range(1000, 201).map(String)];
  await expect.poll(() => messages(store, execution)).toEqual(all);
  const { next } = await readLogs(store, execution!, { limit: 600 });
  expect(await messages(store, execution, { after: next })).toEqual(all.slice(600));
  expect(await messages(store, execution, { tail: 2 })).toEqual(['1199', '1200']);
});
