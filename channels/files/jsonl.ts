import { messageOf, option, parseJson, RecordError, type Sink, type Source, toJson } from 'millrace';
import { type FileReceipt, fileSink, formatEach } from './file-sink.ts';
import { placeOf } from './place.ts';
import { recordKey } from './record-key.ts';
import { encodingOption, type Records, textSource } from './text-source.ts';
import type { TextStream } from './text-stream.ts';

export interface JsonlOptions {
  /** For reading. Default `utf-8`. */
  encoding?: string;
  /** Lets the sink replace a file that this instance didn't write. */
  overwrite?: boolean;
}

const jsonlOptions = option.object({ encoding: encodingOption, overwrite: option.withDefault(option.boolean, false) });

/** A file with one JSON value on each line. It is read from a path or a URL, and written to a path. */
export function jsonl<T = unknown>(location: string | URL, options?: JsonlOptions): Source<T> & Sink<T, FileReceipt> {
  const place = placeOf(location, 'the first argument of jsonl()');
  const { encoding, overwrite } = jsonlOptions(options, 'jsonl()');
  return {
    ...textSource<T, null>(place, encoding, async (text) => ({ next: (max) => nextLines(text, max), learned: null })),
    ...fileSink<T>(place, overwrite, {
      format: (rows) => ({ bytes: Buffer.from(`${formatEach(rows, toJson).join('\n')}\n`) }),
    }),
  };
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
