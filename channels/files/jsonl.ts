import { messageOf, option, parseJson, RecordError, toJson } from 'millrace';
import { type FileChannel, fileChannel, type FileOptions, fileOptions, type Location } from './file-channel.ts';
import { formatEach, type Records } from './format.ts';
import { recordKey } from './record-key.ts';
import type { TextStream } from './text-stream.ts';

export type JsonlOptions = FileOptions;

/** A file with one JSON value on each line. */
export function jsonl<T = unknown>(location: Location, options?: JsonlOptions): FileChannel<T> {
  return fileChannel<T, null, null>(location, 'jsonl()', option.object(fileOptions)(options, 'jsonl()'), {
    read: async (text) => ({ next: (max) => nextLines(text, max), learned: null }),
    write: { rows: (rows) => ({ bytes: Buffer.from(`${formatEach(rows, toJson).join('\n')}\n`), state: null }) },
  });
}

async function nextLines<T>(text: TextStream, max: number): Promise<Records<T> | undefined> {
  let lines = text.wholeLines('\n');
  for (; lines === ''; lines = text.wholeLines('\n')) {
    if (text.isAtEnd) return undefined;
    await text.more();
  }
  const records: Records<T> = { values: [], keys: [], bad: [] };
  let start = 0;
  let count = 0;
  for (; start < lines.length && records.values.length + records.bad.length < max; count++) {
    const end = lines.indexOf('\n', start);
    const raw = lines.slice(start, end).trim();
    const key = recordKey(text.line + count, [raw]);
    start = end + 1;
    if (raw === '') continue;
    try {
      records.values.push(parseJson(raw) as T);
      records.keys.push(key);
    } catch (error) {
      const index = records.values.length + records.bad.length;
      records.bad.push({
        key,
        index,
        raw,
        error: new RecordError(`the line is not one JSON value: ${messageOf(error)}`),
      });
    }
  }
  text.consume(start, count);
  return records;
}
