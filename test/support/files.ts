import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { read } from 'millrace';
import { listSink, run } from './flows.ts';

/** Every file in a folder, hidden ones too, by name. */
export function tree(folder, decode = (bytes: Buffer): unknown => bytes.toString()) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => join(entry.parentPath, entry.name)).toSorted();
  return Object.fromEntries(paths.map((path) => [relative(folder, path), decode(readFileSync(path))]));
}

export function plant(folder, files: Record<string, string | Buffer>) {
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export const lines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');

/** What a job that reads the source gets, and the error that it ends with. */
export async function readAll(source, options = {}) {
  const sink = listSink();
  const { error } = await run(() => read(source).write(sink), options);
  return { rows: sink.rows, error: error?.message };
}
