import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openStore } from 'millrace';
import { expect, test } from 'vitest';
import { exec, folder, root } from '../support/folder.ts';
import { describeWith, runSql } from '../support/servers.ts';

/** Runs Node so that no file can grow past a number of blocks. */
function nodeWithin(blocks: number | 'unlimited', cwd: string, args: string[]) {
  const limited = ['-c', `ulimit -f ${blocks}; exec "$@"`, 'sh', process.execPath, ...args];
  return spawnSync('sh', limited, { cwd, encoding: 'utf8' });
}

/** A job that writes 2,000 rows of 1 kB to a file. */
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
    const command = [join(root, 'dist/cli.js'), 'run', 'flow.js', '--store', 'store.db', '--json'];
    const { status, stdout } = nodeWithin(blocks, path(), command);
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

test('a polling job that is tried again and again with no room leaves its file closed', () => {
  const { path, write } = folder();
  exec(path('in.db'), 'CREATE TABLE t (id INTEGER PRIMARY KEY, text); INSERT INTO t VALUES (1, hex(zeroblob(5000)))');
  write(
    'tries.js',
    `import { readdirSync } from 'node:fs';
     import { job, openStore, poll, startJob } from 'millrace';
     import { jsonl, sql } from 'millrace/channels';
     const build = () => poll(sql('sqlite:in.db').table('t', { incremental: { by: 'id' } })).write(jsonl('out.jsonl'));
     const store = await openStore('memory:');
     for (let tries = 0; tries < 3; tries++) {
       const { error } = await startJob(job({ name: 'copy', build }), { store, drain: true }).finished;
       console.log(/EFBIG/.test(error.message), readdirSync('/dev/fd').length);
     }`,
  );
  const lines = nodeWithin(1, path(), ['tries.js']).stdout.trim().split('\n');
  expect(lines).toEqual(Array(3).fill(`true ${lines[0]!.split(' ')[1]}`));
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
