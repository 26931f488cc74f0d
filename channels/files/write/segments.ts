import { appendFileSync, closeSync, openSync, readSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { FatalError } from 'millrace';
import { syncFolder } from './disk.ts';

const BLOCK = 1024 * 1024;

/** The first `length` bytes of a file in the staging folder. */
export interface Segment {
  name: string;
  length: number;
}

/**
 * Bytes that are only ever added to, as one segment for each writer. One that has lost its lease can only add to its
 * own, past the length that has committed.
 */
export class Segments {
  readonly #folder: string;
  readonly #earlier: readonly Segment[];
  readonly #own: Segment;
  readonly #readers = new Map<string, number>();
  #file: FileHandle | undefined;

  constructor(folder: string, earlier: readonly Segment[], name: string) {
    this.#folder = folder;
    this.#earlier = earlier;
    this.#own = { name, length: 0 };
  }

  get all(): Segment[] {
    return this.#own.length > 0 ? [...this.#earlier, { ...this.#own }] : [...this.#earlier];
  }

  get length(): number {
    return this.#earlier.reduce((sum, { length }) => sum + length, this.#own.length);
  }

  /** The path of this writer's file, if that has all the bytes. */
  get onlyFile(): string | undefined {
    return this.#file && this.#earlier.length === 0 ? join(this.#folder, this.#own.name) : undefined;
  }

  async append(bytes: Buffer): Promise<void> {
    if (!this.#file) {
      this.#file = await open(join(this.#folder, this.#own.name), 'ax');
      await syncFolder(this.#folder);
    }
    // It only fills the page cache. Waiting for another thread would put off the sync until the next chunk is made.
    appendFileSync(this.#file.fd, bytes);
    this.#own.length += bytes.length;
  }

  async sync(): Promise<void> {
    await this.#file?.datasync();
  }

  /** It blocks, as most reads are so small that a trip to another thread would cost many times as much. */
  read(offset: number, length: number): Buffer {
    const buffer = Buffer.allocUnsafe(length);
    let start = 0;
    let filled = 0;
    for (const segment of [...this.#earlier, this.#own]) {
      while (filled < length && offset + filled < start + segment.length) {
        const at = offset + filled - start;
        const read = readSync(
          this.#reader(segment),
          buffer,
          filled,
          Math.min(length - filled, segment.length - at),
          at,
        );
        if (read === 0) break;
        filled += read;
      }
      start += segment.length;
    }
    if (filled < length) throw new FatalError(`the output that waits in ${this.#folder} has been cut`);
    return buffer;
  }

  *blocks(offset: number, length: number): Generator<Buffer> {
    for (let done = 0; done < length; done += BLOCK) yield this.read(offset + done, Math.min(BLOCK, length - done));
  }

  async close(): Promise<void> {
    for (const reader of this.#readers.values()) closeSync(reader);
    this.#readers.clear();
    await this.#file?.close();
  }

  #reader({ name }: Segment): number {
    if (!this.#readers.has(name)) this.#readers.set(name, openSync(join(this.#folder, name), 'r'));
    return this.#readers.get(name)!;
  }
}

/** Joins small blocks, so that each write is worth its trip. */
export function* joined(blocks: Iterable<Buffer>): Generator<Buffer> {
  let held: Buffer[] = [];
  let length = 0;
  for (const block of blocks) {
    held.push(block);
    if ((length += block.length) < BLOCK) continue;
    yield held.length === 1 ? block : Buffer.concat(held);
    held = [];
    length = 0;
  }
  if (length > 0) yield Buffer.concat(held);
}
