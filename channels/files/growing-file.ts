import { constants, type FileHandle, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { SinkContext } from 'millrace';
import { foreignFile, lostOutput, sizeOf, syncFolder } from './disk.ts';
import type { CommittedFile, FileSettings } from './committed-file.ts';

/** The last chunk's text, and where in the file it belongs. */
interface Tail {
  offset: number;
  text: string;
}

/**
 * A file that others may read while it grows. A chunk's text commits in the store first, and is then written at its
 * offset. Doing that again, after a crash or by a writer that has lost its lease, puts the same bytes in the same place.
 */
export class GrowingFile implements CommittedFile<Tail> {
  readonly #path: string;
  readonly #file: FileHandle;
  #length = 0;

  private constructor(path: string, file: FileHandle) {
    this.#path = path;
    this.#file = file;
  }

  static async open(
    path: string,
    { overwrite }: FileSettings,
    _context: SinkContext,
    tail: Tail | undefined,
  ): Promise<GrowingFile> {
    const size = (await sizeOf(path)) ?? 0;
    if (!tail && size > 0 && !overwrite) throw foreignFile(path);
    if (tail && (size < tail.offset || size > tail.offset + Buffer.byteLength(tail.text))) throw lostOutput(path);
    const file = new GrowingFile(
      path,
      await open(path, constants.O_WRONLY | constants.O_CREAT | (tail ? 0 : constants.O_TRUNC)),
    );
    await syncFolder(dirname(path));
    if (tail) await file.committed(tail);
    return file;
  }

  async append(bytes: Buffer): Promise<Tail> {
    // A file that was moved away or cut would take the rows where nobody looks for them.
    if ((await sizeOf(this.#path)) !== this.#length) throw lostOutput(this.#path);
    return { offset: this.#length, text: bytes.toString() };
  }

  async committed({ offset, text }: Tail): Promise<void> {
    const bytes = Buffer.from(text);
    for (let done = 0; done < bytes.length;)
      done += (await this.#file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
    await this.#file.datasync();
    this.#length = offset + bytes.length;
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
