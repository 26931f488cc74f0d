import { FatalError, RecordError } from 'millrace';
import type { RecordReader } from '../format.ts';
import { TextStream } from '../text-stream.ts';
import { DecodedText } from './decoded-text.ts';

const NAME = 'the corrected record';

/** Reads a text that must hold just one record. */
export async function readOneRecord<T>(
  raw: string,
  open: (text: TextStream) => Promise<RecordReader<T, unknown>>,
): Promise<T> {
  const start = Buffer.from(raw);
  async function* blocks(): AsyncGenerator<Uint8Array> {
    yield start;
  }
  const content = { blocks: blocks(), start, isGzipped: false, version: undefined, fraction: () => undefined };
  const text = new TextStream(NAME, await DecodedText.open(content, 'utf-8', undefined));
  await text.fill(Infinity);
  try {
    const { values = [], bad = [] } = (await (await open(text)).next(1)) ?? {};
    if (bad[0]) throw bad[0].error;
    if (values.length === 0) throw new RecordError(`${NAME} is blank, or is no data. To drop it, discard its letter`);
    if (text.buffer.trim() !== '')
      throw new RecordError(`${NAME} is followed by more text, but a letter holds one record`);
    return values[0]!;
  } catch (error) {
    // What would be wrong with a whole file is here wrong with one record.
    throw error instanceof FatalError ? new RecordError(error.message) : error;
  }
}
