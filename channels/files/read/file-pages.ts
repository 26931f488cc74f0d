import { hash } from 'node:crypto';
import { type Page, type SourceContext, type SourceKey } from 'millrace';
import type { RecordReader, Records } from '../format.ts';
import type { TextMark, TextStream } from '../text-stream.ts';
import type { Input, InputFile } from './input-file.ts';

export const FILES = 'file/';

/** Where a reader stands in one file. */
export interface FilePosition extends TextMark {
  learned: unknown;
}

export type FilePage<T> = Page<T, FilePosition> & Records<T>;

/** The records of one file, a page at a time. */
export class FilePages<T> {
  readonly #text: TextStream;
  readonly #records: RecordReader<T, unknown>;
  #offset: number;

  private constructor(text: TextStream, records: RecordReader<T, unknown>) {
    this.#text = text;
    this.#records = records;
    this.#offset = text.mark.offset;
  }

  static async open<T>(
    { format, stretch }: Input<T>,
    file: InputFile<T>,
    context: SourceContext,
    position: FilePosition | undefined,
  ): Promise<FilePages<T>> {
    const text = await file.text(position);
    return new FilePages(text, await format.read(text, (position ?? stretch?.start)?.learned, context));
  }

  /** The last page has no records, and its position has the digest of the whole text. */
  async next(max: number): Promise<{ page: FilePage<T>; isLast: boolean }> {
    const records = await this.#records.next(max);
    if (!records) await this.#text.skipTo(Infinity);
    const { mark, fraction } = this.#text;
    const bytes = mark.offset - this.#offset;
    this.#offset = mark.offset;
    const position = Object.assign({}, mark, { learned: this.#records.learned });
    return { page: { values: [], keys: [], bad: [], ...records, position, bytes, fraction }, isLast: !records };
  }
}

/** Among several files, a key is the record's own, then what tells this file from others of its name, and the name. */
export function keyInFile(key: SourceKey, id: string, name: string): string {
  return `${key} ${id} ${name}`;
}

export function partsOfKey(key: SourceKey): { key: SourceKey; name?: string } {
  const [, own, name] = /^(\S+) \S* (.*)$/s.exec(String(key)) ?? [];
  return own === undefined || name === undefined ? { key } : { key: own, name };
}

export function keyedByFile<T>({ values, keys, bad }: Records<T>, id: string, name: string): Records<T> {
  const suffix = keyInFile('', id, name);
  return {
    values,
    keys: keys.map((key) => key + suffix),
    bad: bad.map((record) => ({ ...record, key: record.key + suffix })),
  };
}

/** The key of a file's entry in its source's state. */
export function stateKeyOf(name: string): string {
  return FILES + hash('sha256', name).slice(0, 32);
}
