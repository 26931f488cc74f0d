import { readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { discardDeadLetters, read, replayDeadLetters } from 'millrace';
import { jsonl, sql } from 'millrace/channels';
import { describe, expect, test } from 'vitest';
import { deadLetters, listSource, range, testStore } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { failing, jobBench } from './support.ts';

/** 2 and 3 fail, the store is backed up, and 2 is replayed, perhaps after a replay that wrote nothing. */
async function restoredAfterReplay(path, sink, triesInVain: boolean) {
  const { pass, broken } = failing(2, 3);
  const job = await jobBench(path('store.db'), () =>
    read(listSource(range(3)), { skip: { limit: 9 } })
      .transform((n) => ({ n: pass(n) }))
      .write(sink),
  );
  await job.run();
  exec(path('store.db'), `VACUUM INTO '${path('backup.db')}'`);
  if (triesInVain) await job.replay();
  broken.delete(2);
  expect(await job.replay()).toMatchObject({ replayed: 1, failed: 1 });
  broken.clear();
  const store = await testStore(path('backup.db'));
  const replay = () => replayDeadLetters(store, {}, { job: job.job });
  async function expectRefusals(reason: string) {
    for (const _ of range(3)) {
      const { replayed, refused, problems } = await replay();
      expect([replayed, refused, problems[0]?.reason]).toEqual([0, 2, expect.stringContaining(reason)]);
    }
  }
  return { store, replay, expectRefusals };
}

const listOfReplays = (path) => path(readdirSync(path()).find((name) => name.endsWith('.replays')));

describe.each([false, true])('a replay that a restored store has forgotten (after one in vain: %s)', (triesInVain) => {
  test.each([false, true])('stays refused by a file (overwrite: %s), until that is dealt with', async (overwrite) => {
    const { path } = folder();
    const names = () => readdirSync(path()).filter((name) => /^out|\.partial$/.test(name));
    const texts = () => names().map((name) => readFileSync(path(name), 'utf8'));
    const sink = jsonl(path('out.jsonl'), { overwrite });
    const { store, replay, expectRefusals } = await restoredAfterReplay(path, sink, triesInVain);
    await expectRefusals('Discard the letters whose rows are in');
    expect(texts()).toEqual(['{"n":1}\n', '{"n":2}\n']);

    await discardDeadLetters(store, { ids: [(await deadLetters(store))[0]!.id] });
    rmSync(listOfReplays(path));
    expect((await replay()).problems[0]?.reason).toContain('move those files away');
    renameSync(path(names()[1]!), path('kept.jsonl'));
    expect(await replay()).toMatchObject({ replayed: 1, refused: 0 });
    expect(texts()).toEqual(['{"n":1}\n', '{"n":3}\n']);
  });

  test.each([
    ['out.jsonl', {}],
    ['out-{n}.jsonl', { roll: { count: 1 } }],
    ['out-{key}.jsonl', { splitBy: 'n' }],
  ])('stays refused by %s when the files have been taken away', async (name, options) => {
    const { path } = folder();
    const names = () => readdirSync(path()).filter((each) => each.startsWith('out'));
    const { expectRefusals } = await restoredAfterReplay(path, jsonl(path(name), options), triesInVain);
    expect(names()).toHaveLength(2);
    for (const each of names()) rmSync(path(each));
    await expectRefusals(`delete ${listOfReplays(path)}`);
    expect(names()).toEqual([]);
  });

  test('stays refused by a table', async () => {
    const { path } = folder();
    exec(path('data.db'), 'CREATE TABLE t (n)');
    const { expectRefusals } = await restoredAfterReplay(
      path,
      sql(`sqlite:${path('data.db')}`).table('t'),
      triesInVain,
    );
    await expectRefusals('older than the sink');
    expect(query(path('data.db'), 'SELECT n FROM t').flat()).toEqual([1, 2]);
  });
});
