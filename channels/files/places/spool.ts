import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const READ_SIZE = 256 * 1024;

/** Lets a stream be read more than once, by copying it to a file that has no name, and so outlives no crash. */
export class Spool {
  readonly #blocks: AsyncIterator<Uint8Array>;
  #file: Promise<FileHandle> | undefined;
  #length = 0;
  #isWhole = false;
  /** It stays set after a failure, so that no later reader takes a part for the whole. */
  #copying: Promise<void> | undefined;

  constructor(blocks: AsyncIterable<Uint8Array>) {
    this.#blocks = blocks[Symbol.asyncIterator]();
  }

  async *replay(): AsyncGenerator<Uint8Array> {
    const file = await (this.#file ??= namelessFile());
    const buffer = Buffer.allocUnsafe(READ_SIZE);
    for (let position = 0; position < this.#length || !this.#isWhole;) {
      if (position === this.#length) {
        await (this.#copying ??= this.#copyBlock(file));
        continue;
      }
      const { bytesRead } = await file.read(buffer, 0, Math.min(READ_SIZE, this.#length - position), position);
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }

  async close(): Promise<void> {
    await (await this.#file?.catch(() => undefined))?.close();
  }

  async #copyBlock(file: FileHandle): Promise<void> {
    const next = await this.#blocks.next();
    if (next.done) this.#isWhole = true;
    else {
      await file.appendFile(next.value);
      this.#length += next.value.length;
    }
    this.#copying = undefined;
  }
}

async function namelessFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `millrace-${randomUUID()}`);
  const file = await open(path, 'ax+', 0o600);
  await rm(path);
  return file;
}
