import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openStore } from 'millrace';
import { expect, test } from 'vitest';
import { folder, root } from '../support/folder.ts';
import { describeWith, runSql } from '../support/servers.ts';

/** A job that writes 2,000 rows of 1 kB to a file. `run` takes the most blocks that any file may have. */
function copyJob() {
  const { path, write } = folder();
  write(
    'flow.js',
    `import { from, job, read } from 'millrace';
     import { jsonl } from 'millrace/channels';
     const rows = Array.from({ length: 2000 }, (_, id) => ({ id, text: 'x'.repeat(1000) }));
     export default job({ name: 'copy', identity: 'run', build: () => read(from(rows), { chunk: 400 }).write(jsonl('out.jsonl', { overwrite: true })) });`,
  );
  function run(blocks: number | 'unlimited') {
    const command = [process.execPath, join(root, 'dist/cli.js'), 'run', 'flow.js', '--store', 'store.db', '--json'];
    const { status, stdout } = spawnSync('sh', ['-c', `ulimit -f ${blocks}; exec "$@"`, 'sh', ...command], {
      cwd: path(),
      encoding: 'utf8',
    });
    return [status, JSON.parse(stdout).error?.message];
  }
  const ids = () => readFileSync(path('out.jsonl'), 'utf8').match(/\d+/g)!.map(Number);
  return { run, ids };
}

const ALL_IDS = [...Array(2000).keys()];

test('a file that has no room is named, and a rerun finishes it', () => {
  const { run, ids } = copyJob();
  expect(run(1500)).toEqual([1, expect.stringMatching(/out\.jsonl can't be written: EFBIG.*once the disk has room/)]);
  expect(run('unlimited')).toEqual([0, undefined]);
  expect(ids()).toEqual(ALL_IDS);
});

test('a SQLite store that has no room to be created or opened fails the job, and does not refuse it', () => {
  const { run, ids } = copyJob();
  for (const _ of ['created', 'opened']) {
    expect(run(0)).toEqual([1, expect.stringMatching(/store\.db failed: disk I\/O error/)]);
    expect(run('unlimited')).toEqual([0, undefined]);
    expect(ids()).toEqual(ALL_IDS);
  }
});

describeWith('on PostgreSQL', ['postgres'], (server) => {
  test('a store that has no room to be created fails, and is not refused', async () => {
    const url = await server.database();
    await runSql(
      url,
      `CREATE FUNCTION no_room() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
       CREATE EVENT TRIGGER no_room ON ddl_command_start EXECUTE FUNCTION no_room()`,
    );
    await expect(openStore(url)).rejects.toMatchObject({ kind: 'fatal', cause: { code: '53100' } });
  });
});
