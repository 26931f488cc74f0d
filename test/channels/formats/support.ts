import { existsSync, readFileSync } from 'node:fs';
import { read } from 'millrace';
import { decode, encode } from 'millrace/kit';
import { pino } from 'pino';
import { deadLetters, listSink, listSource, range, run, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';

async function outcome(path, build) {
  const store = await testStore();
  const { error } = await run(build, { store });
  const bad = (await deadLetters(store)).map(({ place, error: { message } }) =>
    `${place}: ${message}`.replace(`${path} `, ''),
  );
  return { bad, error: error?.message.replace(path, 'file') };
}

/** Runs a job that reads the content, and skips bad records. */
export async function load(format, content, options = {}) {
  const sink = listSink();
  const path = folder().write('in', content);
  const ended = await outcome(path, () => read(format(path, options), { skip: { limit: 99 } }).write(sink));
  return { rows: sink.rows, ...ended };
}

/** Runs a job that writes the rows, two to a commit. */
export async function save(format, rows, options = {}) {
  const path = folder().path('out');
  const source = () => read(listSource(rows), { chunk: 2, skip: { limit: 99 } });
  const ended = await outcome(path, () => source().write(format(path, options)));
  return { text: existsSync(path) ? readFileSync(path, 'utf8') : undefined, ...ended };
}

/** What is read from a file that the rows were written to. */
export async function writtenAndRead(format, rows, options = {}) {
  const file = format(folder().path('out'), options);
  const sink = listSink();
  for (const build of [() => read(listSource(rows)).write(file), () => read(file).write(sink)]) {
    const { error } = await run(build);
    if (error) throw new Error(error.message);
  }
  return sink.rows;
}

const log = pino({ level: 'silent' });

/** Reads blocks of `cut` bytes, and by default opens a new reader after each page of `max` records. Gives each place and record. */
export async function readInPieces(format, content, options, { cut = Infinity, max = 1000, reopens = true } = {}) {
  const bytes = Buffer.from(content);
  const size = Math.min(cut, bytes.length);
  const blocks = range(Math.ceil(bytes.length / cut) || 1, 0).map((at) => bytes.subarray(at * size, (at + 1) * size));
  const place = { identity: 'cut', read: async () => ({ blocks, size: bytes.length }) };
  const source = format({ place, path: 'cut' }, options);
  const found: unknown[][] = [];
  for (let position, reader; ;) {
    const context = { polling: false, showsKeys: true, log, signal: new AbortController().signal };
    if (reopens || !reader) reader = await source.openReader(context, position && decode(position));
    const page = await reader.read(max);
    const isLast = page === 'end' || encode(page.position) === position;
    if (reopens || isLast) await reader.close();
    if (isLast) return found;
    const entry = (key, value) => [source.place(key).replace(/^.*?(?=line)/, ''), value, key];
    const entries = page.values.map((value, at) => entry(page.keys[at], value));
    for (const { index, key, error } of page.bad ?? []) entries.splice(index, 0, entry(key, error.message));
    found.push(...entries);
    position = encode(page.position);
  }
}
