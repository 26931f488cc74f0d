import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, readFile, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { SinkContext } from 'millrace';
import { foreignFile, lostOutput, sizeOf, syncFolder } from './disk.ts';
import type { CommittedFile, FileSettings } from './committed-file.ts';

/** The first `length` bytes of the segment that the writer with this token wrote. */
interface Segment {
  token: number;
  length: number;
}

/**
 * A file that gets its name when it is complete. Until then it lies in a hidden folder beside it, as one segment for
 * each token: a writer that has lost its lease can only add to its own, past the length that has committed.
 */
export class StagedFile implements CommittedFile<Segment[]> {
  readonly #path: string;
  readonly #folder: string;
  readonly #settings: FileSettings;
  readonly #token: number;
  /** The segments of earlier writers. */
  readonly #earlier: Segment[];
  #file: FileHandle | undefined;
  #length = 0;
  /** True if an earlier writer got as far as naming the file. */
  #isPublished = false;

  private constructor(path: string, settings: FileSettings, { lane, token }: SinkContext, earlier: Segment[]) {
    this.#path = path;
    this.#folder = join(
      dirname(path),
      `.${basename(path)}.${createHash('sha256').update(lane).digest('hex').slice(0, 12)}.partial`,
    );
    this.#settings = settings;
    this.#token = token;
    this.#earlier = earlier;
  }

  static async open(
    path: string,
    settings: FileSettings,
    context: SinkContext,
    committed: Segment[] = [],
  ): Promise<StagedFile> {
    const file = new StagedFile(path, settings, context, committed);
    await file.#inspect();
    return file;
  }

  async append(bytes: Buffer): Promise<Segment[]> {
    if (this.#isPublished) throw lostOutput(this.#path);
    const file = await this.#ownSegment();
    await file.appendFile(bytes);
    await file.datasync();
    this.#length += bytes.length;
    return [...this.#earlier, { token: this.#token, length: this.#length }];
  }

  committed(): void {}

  async close(complete: boolean, closing?: Buffer): Promise<void> {
    try {
      if (!complete) return;
      if (!this.#isPublished && closing?.length) await this.append(closing);
      if (!this.#isPublished) await this.#publish();
      await rm(this.#folder, { recursive: true, force: true });
    } finally {
      await this.#file?.close();
    }
  }

  async #inspect(): Promise<void> {
    const sizes = await Promise.all(this.#earlier.map(({ token }) => sizeOf(this.#segmentPath(token))));
    // Publishing removes the first segment, and nothing else does.
    this.#isPublished =
      this.#earlier.length > 0 && sizes[0] === undefined && (await sizeOf(this.#path)) === this.#earlierLength;
    if (this.#isPublished) return;
    if (this.#earlier.some(({ length }, index) => (sizes[index] ?? -1) < length)) throw lostOutput(this.#path);
    await this.#refuseForeignFile();
  }

  /** A file that is just what has committed was named by an earlier writer, which was killed before it could finish. */
  async #refuseForeignFile(): Promise<void> {
    const size = await sizeOf(this.#path);
    if (size === undefined || this.#settings.overwrite) return;
    const { emptyText } = this.#settings;
    const isOwn =
      this.#earlier.length > 0
        ? size === this.#earlierLength
        : size === Buffer.byteLength(emptyText) && (await readFile(this.#path, 'utf8')) === emptyText;
    if (!isOwn) throw foreignFile(this.#path);
  }

  get #earlierLength(): number {
    return this.#earlier.reduce((sum, { length }) => sum + length, 0);
  }

  async #publish(): Promise<void> {
    const [first] = this.#earlier;
    if (!first && this.#length === 0) await this.append(Buffer.from(this.#settings.emptyText));
    const whole = first ? await this.#join() : this.#segmentPath(this.#token);
    await this.#refuseForeignFile();
    await rename(whole, this.#path);
    await syncFolder(dirname(this.#path));
    if (first) await rm(this.#segmentPath(first.token));
  }

  async #join(): Promise<string> {
    const path = `${this.#segmentPath(this.#token)}.joined`;
    const joined = await open(path, 'wx');
    try {
      for (const { token, length } of [...this.#earlier, { token: this.#token, length: this.#length }]) {
        if (length === 0) continue;
        for await (const block of createReadStream(this.#segmentPath(token), {
          end: length - 1,
          highWaterMark: 1 << 20,
        }))
          await joined.appendFile(block as Buffer);
      }
      await joined.datasync();
    } finally {
      await joined.close();
    }
    return path;
  }

  async #ownSegment(): Promise<FileHandle> {
    if (this.#file) return this.#file;
    await mkdir(this.#folder, { recursive: true });
    this.#file = await open(this.#segmentPath(this.#token), 'ax');
    await syncFolder(this.#folder);
    await syncFolder(dirname(this.#folder));
    return this.#file;
  }

  #segmentPath(token: number): string {
    return join(this.#folder, String(token));
  }
}
