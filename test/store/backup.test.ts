import { execFileSync } from 'node:child_process';
import { readFileSync, renameSync } from 'node:fs';
import { listExecutions, poll, read, results } from 'millrace';
import { jsonl, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { findProgram } from '../../scripts/servers/programs.ts';
import { describeStores } from '../support/stores.ts';
import { jsonLines } from '../support/cli.ts';
import { gate, listSource, range, run, start, storedResults, testStore, toArray } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { connectMongo } from '../support/servers.ts';

/** Copies all collections as they were at one time, with their options and indexes. */
function copyMongo(from, to) {
  return connectMongo(from, async (client) => {
    const [source, target] = [client.db(), client.db(new URL(to).pathname.slice(1))];
    const session = client.startSession({ snapshot: true });
    for (const { name, options } of await source.listCollections({}, { nameOnly: false }).toArray()) {
      const copy = await target.createCollection(name, options);
      const documents = await source
        .collection(name)
        .find({}, options?.capped ? {} : { session })
        .toArray();
      if (documents.length > 0) await copy.insertMany(documents);
      await copy.createIndexes((await source.collection(name).indexes()) as never);
    }
    await session.endSession();
  });
}

function copyPostgres(from, to) {
  const dump = folder().path('store.dump');
  execFileSync(findProgram('pg_dump')!, [
    '--format=custom',
    '--table=millrace_(state|lanes|records|results|format)',
    `--file=${dump}`,
    from,
  ]);
  execFileSync(findProgram('pg_restore')!, ['--clean', '--if-exists', '--single-transaction', `--dbname=${to}`, dump]);
}

describeStores((newStore, kind) => {
  async function backUp(url) {
    const copy = await newStore();
    if (kind === 'sqlite') exec(url, `VACUUM INTO '${copy}'`);
    else if (kind === 'postgres') copyPostgres(url, copy);
    else await copyMongo(url, copy);
    return copy;
  }

  /** Polls three items, is backed up, and polls three more. */
  async function outrun(sinkOf, afterBackup = () => {}) {
    const url = await newStore();
    const items = range(3).map((id) => ({ id }));
    const drain = (store, options = {}) =>
      run(() => poll(listSource(items)).write(sinkOf()), { store, drain: true, ...options });
    await drain(url);
    const backup = await backUp(url);
    afterBackup();
    items.push(...range(3, 4).map((id) => ({ id })));
    expect(await drain(url)).toMatchObject({ status: 'drained', written: 3 });
    return { items, backup, drain };
  }

  test('a backup of a running job has its queue, its cursor and its history, and goes on from them', async () => {
    const url = await newStore();
    const [stored, reached, held] = [gate(), gate(), gate()];
    const hold = (n) => (n === 6 ? (reached.open(), held.opened.then(() => n)) : n);
    const build = () =>
      read(listSource(range(10)), { chunk: 1 })
        .transform((n) => (n === 6 ? stored.opened.then(() => n) : n))
        .queue('waiting')
        .transform(hold)
        .write(results('kept'));
    const execution = start(build, { store: url });
    // The copy has no snapshot of a capped collection, so the results must be at rest.
    const live = await testStore(url);
    await expect.poll(() => storedResults(live, 'kept')).toEqual(range(5));
    stored.open();
    await reached.opened;
    const backup = await backUp(url);
    execution.stop();
    await execution.finished;
    held.open();

    // The copy still names this process, which lives, as the owner.
    const restored = await testStore(backup);
    const [{ value }] = await restored.state.scan({ from: 'instance/', to: 'instance0' }, 1);
    const { subject } = JSON.parse(value);
    await restored.lanes.renew([{ name: subject, token: (await restored.lanes.holding(subject))!.token }], -1);
    expect(await run(build, { store: restored })).toMatchObject({ status: 'completed' });
    expect(await storedResults(restored, 'kept')).toEqual(range(10));
    expect((await toArray(listExecutions(restored))).map(({ status }) => status)).toEqual(['completed', 'interrupted']);
  });

  test('a table that is ahead of the restored store is refused, and --new-instance upserts it all again', async () => {
    const data = folder().path('data.db');
    const { backup, drain } = await outrun(() =>
      sql(`sqlite:${data}`).table('t', { create: true, mode: 'upsert', key: ['id'] }),
    );
    expect(await drain(backup)).toMatchObject({
      status: 'refused',
      error: { message: expect.stringMatching(/older than the sink.*--new-instance/) },
    });
    expect(await drain(backup, { newInstance: true })).toMatchObject({ status: 'drained', written: 6 });
    expect(query(data, 'SELECT id FROM t').flat()).toEqual(range(6));
  });

  test('a table that is restored with the store gets each row once', async () => {
    const { path } = folder();
    const { backup, drain } = await outrun(
      () => sql(`sqlite:${path('data.db')}`).table('t', { create: true }),
      () => exec(path('data.db'), `VACUUM INTO '${path('backup.db')}'`),
    );
    renameSync(path('backup.db'), path('data.db'));
    expect(await drain(backup)).toMatchObject({ status: 'drained', written: 3 });
    expect(query(path('data.db'), 'SELECT id FROM t').flat()).toEqual(range(6));
  });

  test('a load that completed after the backup is refused, not repeated', async () => {
    const url = await newStore();
    await testStore(url);
    const backup = await backUp(url);
    const data = folder().path('data.db');
    const build = () => read(listSource([{ id: 1 }])).write(sql(`sqlite:${data}`).table('t', { create: true }));
    await run(build, { store: url });
    expect(await run(build, { store: backup })).toMatchObject({ status: 'refused' });
    expect(query(data, 'SELECT id FROM t')).toEqual([[1]]);
  });

  test('a file that is ahead of the restored store is refused, and left as it is', async () => {
    const out = folder().path('out.jsonl');
    const { items, backup, drain } = await outrun(() => jsonl(out));
    expect(await drain(backup)).toMatchObject({ status: 'refused' });
    expect(jsonLines(readFileSync(out, 'utf8'))).toEqual(items);
  });
});

test('a SQLite store that is restored from VACUUM INTO gets its write-ahead log back', async () => {
  const { path } = folder();
  await testStore(path('store.db'));
  exec(path('store.db'), `VACUUM INTO '${path('backup.db')}'`);
  const build = () => read(listSource([1])).write(results('out'));
  expect(await run(build, { store: path('backup.db') })).toMatchObject({ written: 1 });
  expect(query(path('backup.db'), 'SELECT * FROM pragma_journal_mode')).toEqual([['wal']]);
});
