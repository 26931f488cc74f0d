import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { exec, folder, query, root } from '../support/folder.ts';

const moduleOf = (flow, head = '') => `
import { env, job, poll, read, results } from 'millrace';
import { api, jsonl, mongo, sql } from 'millrace/channels';
${head}
export default job({ name: 'flow', build: () => ${flow} });`;

test('check prints the shape of a module whose variables and parameters are not set', async () => {
  const unset = { env: { DATABASE_URL: '', GEOCODER_URL: '' }, cwd: folder().path() };
  const { code, stdout, stderr } = await cli(['check', join(root, 'flows/geocode.ts')], unset);
  expect([code, stderr]).toEqual([0, '\nnote: DATABASE_URL, GEOCODER_URL are not set, so they had made-up values\n']);
  expect(stdout).toBe(`geocode is valid. It polls until it is stopped.

  read         poll table customers of postgres://database-url.invalid:5432/db
  split-1      split
  addresses    queue
  transform-1  transform
  aggregate-1  aggregate
  write        write the results 'geocoded'
`);
  const people = await cli(['check', join(root, 'flows/people.ts'), '--json'], unset);
  expect(JSON.parse(people.stdout)).toMatchObject({
    status: 'valid',
    polling: false,
    unset: { env: ['DATABASE_URL'], params: ['file'] },
  });
  expect(readdirSync(unset.cwd).toSorted()).toEqual(['node_modules', 'package.json']);
});

test('check finds stand-ins whatever the variables are called, and tells a real fault from them', async () => {
  const { write } = folder();
  const flow = (option) =>
    `read(mongo(env('FROM'), { database }).collection('c')).transform((x) => x, { ${option}: Number(env('WIDTH')) }).write(api({ baseUrl: env('TO'), rate: env('PACE') }).sink('/x'))`;
  const head = "const database = env('NAME').slice(1); console.log('loading'); setInterval(() => {}, 1000);";
  for (const name of ['good.ts', 'good.js']) {
    const { code, stdout } = await cli(['check', write(name, moduleOf(flow('concurrency'), head)), '--json']);
    expect([code, JSON.parse(stdout).unset.env]).toEqual([0, ['NAME', 'FROM', 'WIDTH', 'TO', 'PACE']]);
  }
  const bad = await cli(['check', write('bad.ts', moduleOf(flow('concurency'), head)), '--json']);
  expect([bad.code, JSON.parse(bad.stdout)]).toMatchObject([
    2,
    { status: 'refused', error: { message: expect.stringContaining("has no option 'concurency'") } },
  ]);
});

test.each([
  ['a broker', "poll(amqp(env('FROM')).queue('q')).write(results('out'))", ['FROM']],
  [
    'SFTP and S3',
    "read(jsonl(sftp(env('FROM'), { hostKey: env('PEER'), password: 'a password' }))).write(jsonl(s3(env('TO'))))",
    ['FROM', 'PEER', 'TO'],
  ],
  [
    'two databases',
    "read(sql(env('SHOP_URL')).table('t')).write(sql(env('COPY_URL')).table('t'))",
    ['SHOP_URL', 'COPY_URL'],
  ],
  [
    'two databases whose variables are read before either is used',
    "((a, b) => read(sql(a).table('t')).write(sql(b).table('t')))(env('SOURCE'), env('TARGET'))",
    ['SOURCE', 'TARGET'],
  ],
  [
    'databases that one line opens',
    "(([a, b, c]) => read(a).tap((copy) => copy.write(b)).write(c))([env('A'), env('B'), env('C')].map((url) => sql(url).table('t')))",
    ['A', 'B', 'C'],
  ],
])('check finds stand-ins for %s', async (_, flow, unset) => {
  const module = folder().write('flow.ts', moduleOf(flow, "import { amqp, s3, sftp } from 'millrace/channels';"));
  const { stdout } = await cli(['check', module, '--json']);
  expect(JSON.parse(stdout)).toMatchObject({ status: 'valid', unset: { env: unset } });
});

test('check refuses an identity that the source could not keep', async () => {
  const text = moduleOf("read(sql('sqlite:a.db').table('t')).write(results('out'))");
  const module = folder().write('flow.ts', text.replace('build:', "identity: 'content', build:"));
  expect(await cli(['check', module])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("identity: 'content' needs a source whose content can be compared"),
  });
});

test("a diagram keeps users' names as text, and hides secrets", async () => {
  const table = JSON.stringify('a"] --> x["<b>`$$%%{init}\n#35;');
  const module = folder().write(
    'flow.ts',
    moduleOf(`read(sql(env('URL')).table(${table})).queue('end').write(results('out'))`),
  );
  const { stdout } = await cli(['check', module, '--mermaid'], {
    env: { URL: 'postgres://me:hunter22@localhost/shop' },
  });
  expect(stdout).toBe(`flowchart TD
  n1[("read table a#34;#93; --#62; x#91;#34;#60;b#62;#96;#36;#36;#37;#37;#123;init#125;#10;#35;35#59; of postgres#58;//localhost#58;5432/shop")]
  n2["end (queue)"]
  n3[("write the results 'out'")]
  n1 --> n2
  n2 --> n3
`);
});

test('a dry run prints what would be written, as text or as one JSON object', async () => {
  const { path, write, store } = folder();
  write('in.jsonl', '1\n2\n3\n4\n');
  const transform = "(n) => n === 2 ? Promise.reject(new Error('no\\x1b')) : { n, key: env('API_KEY') }";
  write(
    'flow.js',
    moduleOf(`read(jsonl('in.jsonl'), { skip: { limit: 1 } }).transform(${transform}).write(jsonl('out.jsonl'))`),
  );
  const here = { cwd: path(), env: { API_KEY: 'top-secret' } };
  const { code, stdout, stderr } = await cli(['run', 'flow.js', '--dry-run', '--limit', '3'], here);
  expect(stdout).toBe(`Would write to ${path('out.jsonl')}:
  {"n":1,"key":"***"}
  {"n":3,"key":"***"}
Would become dead letters:
  in.jsonl line 2, at transform-1: no\\x1b
  message: 2
`);
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(
      /^The dry run of flow ended after \S+: 3 read, 2 to write, 1 dead letter. Nothing was written.\n$/,
    ),
  ]);
  expect(JSON.parse((await cli(['run', 'flow.js', '--dry-run', '--limit', '1', '--json'], here)).stdout)).toMatchObject(
    {
      status: 'completed',
      dryRun: true,
      events: [{ type: 'write', value: { n: 1, key: '***' } }],
    },
  );
  expect(await cli(['run', 'flow.js', '--limit', '1'], here)).toMatchObject({
    code: 2,
    stderr: 'error: --limit is only for a dry run. Add --dry-run\n',
  });
  expect([existsSync(store), existsSync(path('out.jsonl'))]).toEqual([false, false]);
});

test.each(['ts', 'js'])('--watch runs a .%s module again when it, its import or its input changes', async (ending) => {
  const { path, write } = folder();
  exec(path('in.db'), 'PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)');
  const flow = (added) =>
    moduleOf(
      `read(sql('sqlite:in.db').table('t')).transform(({ id }) => id * factor + ${added}).write(results('out'))`,
      `import { factor } from './factor.${ending}';`,
    );
  write(`factor.${ending}`, 'export const factor = ;');
  write(`flow.${ending}`, flow(0));
  const { output, child, ended } = launch(['run', `flow.${ending}`, '--dry-run', '--watch', '--json'], { cwd: path() });
  const edits = [
    () => write(`factor.${ending}`, 'export const factor = 10;'),
    () => renameSync(write('.saving', 'export const factor = 100;'), path(`factor.${ending}`)),
    () => exec(path('in.db'), 'INSERT INTO t VALUES (2)'),
    () => write(`flow.${ending}`, flow(5)),
    () => child.kill('SIGINT'),
  ];
  for (const [index, edit] of edits.entries()) {
    await expect.poll(() => output.stderr.split('Watching for changes').length - 1).toBe(index + 1);
    edit();
  }
  const { code, stdout } = await ended;
  const runs = jsonLines(stdout).map(({ status, events }) => [status, ...events.map(({ value }) => value)].join(' '));
  expect([code, runs]).toEqual([
    130,
    ['refused', 'completed 10', 'completed 100', 'completed 100 200', 'completed 105 205'],
  ]);
});

test('rewind and reset find a job by its name, say what they will do, and need --yes with no terminal', async () => {
  const { path, write } = folder();
  exec(path('shop.db'), 'CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)');
  write(
    'flow.js',
    moduleOf(
      "poll(db().table('t', { incremental: { by: 'id' } })).write(db().table('copy', { create: true }))",
      "const db = () => sql(env('SHOP'));",
    ),
  );
  const here = { cwd: path(), env: { SHOP: 'sqlite:shop.db' } };
  const drain = async () => {
    await cli(['run', 'flow.js', '--drain'], here);
    return query(path('shop.db'), 'SELECT id FROM copy').join('');
  };
  await drain();

  expect(await cli(['rewind', 'flow', '--to', '3'], here)).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(
      /^This moves the cursor of flow in table t of .*\n.*from 3 on .* table copy .*\n.*\nNothing was changed.*--yes/,
    ),
  });
  expect(await cli(['rewind', 'flow', '--to', '3', '--yes'], here)).toMatchObject({
    code: 0,
    stdout: 'The next run of flow reads from 3 on.\n',
  });
  expect(await drain()).toBe('1233');

  const asked = await cli(['reset', 'flow.js', '--json'], here);
  expect([asked.code, JSON.parse(asked.stdout)]).toMatchObject([
    2,
    { status: 'unconfirmed', instances: [{ read: 4 }] },
  ]);
  const { code, stderr } = await cli(['reset', 'flow', '--yes'], { cwd: path() });
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(
      /how far it has got \(4 read, 4 written\)[^]*because the environment variable SHOP is not set/,
    ),
  ]);
  expect(await drain()).toBe('1233123');

  const service = launch(['run', 'flow.js'], here);
  await service.said('resuming');
  expect(await cli(['reset', 'flow', '--yes'], here)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('flow is running'),
  });
});

test('check shows where branches begin and lanes meet', async () => {
  const flow = `read(jsonl('a')).join(read(jsonl('b')), { on: 'id' }).tap(results('seen'))
    .route(() => 'x', { 'big orders': (orders) => orders.delay('1h').write(results('big')), otherwise: results('rest') })`;
  const { path, write } = folder();
  const { stdout } = await cli(['check', write('flow.js', moduleOf(flow))], { cwd: path() });
  expect(stdout.replaceAll(path(), '')).toMatchInlineSnapshot(`
    "flow is valid. It ends with its input.

      read                          read /a

      read-2                        read /b

    from read, read-2:
      join-1                        join
      tap-1                         tap
      route-1                       route

    from tap-1:
      tap-1.write                   write the results 'seen'

    from route-1 (big orders):
      route-1.big%20orders.delay-1  delay
      route-1.big%20orders.write    write the results 'big'

    from route-1 (otherwise):
      route-1.otherwise.write       write the results 'rest'
    "
  `);
});
