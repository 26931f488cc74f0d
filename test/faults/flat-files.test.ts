import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { read } from 'millrace';
import { csv, fixedWidth } from 'millrace/channels';
import { expect, test } from 'vitest';
import { runThroughCrashes } from '../support/crashes.ts';
import { listSink, listSource, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { atSteps, failing, jobBench } from './support.ts';

const columns = { n: 'integer' } as const;

describeStores((newStore, kind) => {
  const bench = async (build) => jobBench(await newStore(), build);

  async function copying(source, chunk: number, failAt: number) {
    const [sink, { pass, broken, calls }] = [listSink(), failing(failAt)];
    const job = await bench(() =>
      read<{ n: number }, unknown>(source, { chunk })
        .transform(({ n }) => pass(n))
        .write(sink),
    );
    expect((await job.run()).status).toBe('failed');
    broken.clear();
    calls.length = 0;
    return { job, sink, calls };
  }

  async function rejects(source) {
    const sink = listSink();
    const job = await bench(() => read(source, { skip: { limit: 9 } }).write(sink));
    const { error } = await job.run();
    const letters = (await job.letters()).map((each) => [
      each.place.replace(/.* line/, 'line'),
      each.message,
      each.error.message,
    ]);
    return { rows: sink.rows, letters, error: error?.message };
  }

  test('a reader resumes at the record after its checkpoint, past the header lines', async () => {
    const path = folder().write('in.csv', 'title\nsubtitle\n1\n2\n3\n4\n5\n');
    const { job, sink, calls } = await copying(csv(path, { header: false, skipLines: 2, columns }), 2, 4);
    await job.run();
    expect([calls, sink.rows]).toEqual([
      [3, 4, 5],
      [1, 2, 3, 4, 5],
    ]);
  });

  test('a reader of several files resumes in the right one, and notices one that was swapped', async () => {
    const { path, write } = folder();
    mkdirSync(path('in'));
    for (const [index, text] of ['1\n2\n3\n', '4\n5\n', '', '6\n', '7\n8\n'].entries()) write(`in/${index}.csv`, text);
    const { job, sink, calls } = await copying(csv(path('in/*.csv'), { header: false, columns }), 5, 6);
    write('in/0.csv', '9\n9\n9\n');
    expect(await job.run()).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('0.csv has changed') },
    });
    write('in/0.csv', '1\n2\n3\n');
    await job.run();
    expect([calls, sink.rows]).toEqual([
      [6, 7, 8],
      [1, 2, 3, 4, 5, 6, 7, 8],
    ]);
  });

  test('a bad record has its line, its text and its cause, also where the file ends inside it', async () => {
    const path = folder().write('in.csv', '1,#one\nzwei,two\n3,"three\nlines\nlong"\n4,"never closed');
    expect(await rejects(csv(path, { header: false, columns: { n: 'integer', text: 'text' } }))).toEqual({
      rows: [
        { n: 1, text: '#one' },
        { n: 3, text: 'three\nlines\nlong' },
      ],
      letters: [
        ['line 2', 'zwei,two', expect.stringMatching(/^n\b.*'zwei'/)],
        ['line 6', '4,"never closed', expect.stringContaining('a quote is misplaced or never closed')],
      ],
      error: undefined,
    });
  });

  test('a missing file fails the job, whatever it may skip', async () => {
    const path = folder().path('absent.csv');
    expect(await rejects(csv(path))).toEqual({ rows: [], letters: [], error: `there is no file ${path}` });
  });

  test('a row with other fields than the header is a bad record, and loses nothing', async () => {
    const { rows, letters } = await rejects(csv(folder().write('in.csv', 'x,y\na,b\na,b,c\na,b,c,\na\n')));
    expect(rows).toEqual([{ x: 'a', y: 'b' }]);
    expect(letters).toEqual([
      ['line 3', 'a,b,c', expect.stringMatching(/has 3 fields, but .* 2/)],
      ['line 4', 'a,b,c,', expect.stringMatching(/has 4 fields, but .* 2/)],
      ['line 5', 'a', expect.stringMatching(/has 1 field, but .* 2/)],
    ]);
  });

  test('a fixed-width line that is too short or too long is a bad record', async () => {
    const field = { type: 'text', width: 5 } as const;
    const path = folder().write('in.txt', '123456789012345\n12345\n1234567890123456\n');
    const { rows, letters } = await rejects(fixedWidth(path, { columns: { a: field, b: field, c: field } }));
    expect(rows).toEqual([{ a: '12345', b: '67890', c: '12345' }]);
    expect(
      letters.map(([, , reason]) => /has (\d+) characters, but .* has (\d+)/.exec(String(reason))?.slice(1)),
    ).toEqual([
      ['5', '15'],
      ['16', '15'],
    ]);
  });

  const names = ['Zoë', '東京', '😀'].map((name) => ({ name }));
  const withTrailer = (path) =>
    csv(path, {
      columns: { name: 'text' },
      trailer: { prefix: 'END', columns: { count: 'integer' }, totals: { count: 'count' } },
    });

  test('a file has one header and one trailer, and no name until it is whole, at whatever step its writer dies', async () => {
    const store = await testStore(await newStore());
    await atSteps(kind, async (step) => {
      const path = folder().path('out.csv');
      const build = () => read(listSource(names), { chunk: 1 }).write(withTrailer(path));
      const { crashes } = await runThroughCrashes({ name: `write-${step}`, build, identity: 'params' }, store, [step]);
      expect(readFileSync(path, 'utf8').split(/\r?\n/)).toEqual(['name', 'Zoë', '東京', '😀', 'END,3', '']);
      return crashes;
    });
  }, 120_000);

  test('an unfinished output that is shorter than its checkpoint is refused', async () => {
    const [{ path }, { pass, broken }] = [folder(), failing(names[2]!.name)];
    mkdirSync(path('out'));
    const job = await bench(() =>
      read(listSource(names), { chunk: 1 })
        .filter(({ name }) => pass(name))
        .write(withTrailer(path('out/names.csv'))),
    );
    await job.run();
    expect(existsSync(path('out/names.csv'))).toBe(false);
    const staged = readdirSync(path('out'), { recursive: true, encoding: 'utf8' }).map((name) =>
      join(path('out'), name),
    );
    for (const file of staged)
      if (statSync(file).isFile() && readFileSync(file, 'utf8').includes('Zoë')) truncateSync(file, 3);
    broken.clear();
    expect((await job.run()).status).toBe('refused');
    expect(existsSync(path('out/names.csv'))).toBe(false);
  });
});
