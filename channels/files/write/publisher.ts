import { createReadStream, existsSync, lstatSync, mkdirSync, renameSync } from 'node:fs';
import { link, mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join, posix, relative, sep } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type ChannelContext, RefusedError } from 'millrace';
import { codeOf } from 'millrace/kit';
import { companionOf, companionTemplates } from '../companions.ts';
import { localPlace } from '../places/local.ts';
import type { Upload } from '../places/place.ts';
import { digestAt, digestOf } from '../read/download.ts';
import { foreignFile, syncFolder } from './disk.ts';
import { isGzipped, type Output } from './output.ts';
import { joined } from './segments.ts';
import type { Staging } from './staging.ts';

/** How many files are written, or sent, at once. Each spends most of its time waiting for a disk or a server. */
const AT_ONCE = 8;

export interface CompleteFile {
  /** From the site's folder on. */
  name: string;
  blocks: Iterable<Buffer>;
  /** A durable file that has just those bytes, and will never change. */
  sameAs?: string | undefined;
}

/**
 * Gives complete files their names. A batch of them is made in the staging folder, becomes `ready-` in one rename, and
 * is then emptied. So after a crash, what it lacks has been published, even if someone has since taken that away.
 */
export class Publisher {
  readonly #output: Pick<Output, 'site' | 'settings' | 'isSupplement'>;
  readonly #staging: Staging;
  readonly #context: ChannelContext;

  constructor(output: Pick<Output, 'site' | 'settings' | 'isSupplement'>, staging: Staging, context: ChannelContext) {
    this.#output = output;
    this.#staging = staging;
    this.#context = context;
  }

  hasBegun(batch: string): boolean {
    return existsSync(join(this.#staging.folder, `ready-${batch}`));
  }

  /** It may be called again for a batch, with the same files. Returns the name of the folder that proves it done. */
  async publish(batch: string, files: Iterable<CompleteFile>): Promise<string> {
    const name = `ready-${batch}`;
    const ready = join(this.#staging.folder, name);
    if (!this.hasBegun(batch)) {
      const made = join(this.#staging.work, batch);
      await rm(made, { recursive: true, force: true });
      await mkdir(made);
      await this.#make(made, files);
      await rename(made, ready);
      await syncFolder(this.#staging.folder);
    }
    // The files come first, then their checksums, and then their markers.
    for (const round of (await readdir(ready)).toSorted()) await this.#deliverAll(join(ready, round));
    return name;
  }

  async #make(batch: string, files: Iterable<CompleteFile>): Promise<void> {
    const { settings } = this.#output;
    const folders = new Set([batch]);
    async function pathFor(round: number, name: string): Promise<string> {
      const path = join(batch, String(round), name);
      // Each is made on its own, so that a writer whose folder is gone can't make that again.
      let folder = batch;
      for (const part of relative(batch, dirname(path)).split(sep)) {
        if (!folders.has((folder = join(folder, part)))) await mkdir(folder).catch(unlessThere);
        folders.add(folder);
      }
      return path;
    }
    await inParallel(files, async ({ name, blocks, sameAs }) => {
      this.#context.signal.throwIfAborted();
      const path = await pathFor(0, name);
      const isLinked =
        sameAs &&
        !isGzipped(this.#output) &&
        (await link(sameAs, path).then(
          () => true,
          () => false,
        ));
      if (!isLinked) await writeDurably(path, joined(blocks), isGzipped(this.#output));
      for (const [index, template] of companionTemplates(settings).entries()) {
        const text = template === settings.checksum ? await checksumLine(path, name, template) : '';
        await writeDurably(await pathFor(index + 1, companionOf(name, template)), [Buffer.from(text)], false);
      }
    });
    await inParallel(folders, syncFolder);
  }

  async #deliverAll(round: string): Promise<void> {
    const { site, settings } = this.#output;
    const isLocal = site.place === localPlace;
    const entries = await readdir(round, { recursive: true, withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    const changed = new Set<string>();
    await inParallel(files.toSorted(), async (file) => {
      const name = relative(round, file).replaceAll(sep, '/');
      const path = site.folder + name;
      const isWritten = isLocal
        ? moveTo(path, file, settings.overwrite)
        : await site.place.write!(path, this.#context, uploadOf(file, settings.overwrite));
      // One with the same bytes is taken for an upload that was cut short before it could be noted.
      if (!isWritten && (await digestAt(site.place, path, this.#context)) !== (await digestOf(createReadStream(file))))
        throw foreignFile(site.place.identity + path, this.#output.isSupplement);
      if (!isLocal || !isWritten) await rm(file, { force: true });
      if (!isLocal) changed.add(dirname(file));
      else for (let at = name; at !== '.';) changed.add(join(site.folder, (at = posix.dirname(at))));
    });
    await inParallel(changed, syncFolder);
  }
}

/** Runs until the first failure, and then waits for what has begun. */
async function inParallel<T>(items: Iterable<T>, work: (item: T) => Promise<void>): Promise<void> {
  const queue = items[Symbol.iterator]();
  const errors: unknown[] = [];
  async function worker(): Promise<void> {
    for (let next = queue.next(); !next.done && errors.length === 0; next = queue.next()) await work(next.value);
  }
  await Promise.all(Array.from({ length: AT_ONCE }, () => worker().catch((error: unknown) => errors.push(error))));
  if (errors.length > 0) throw errors[0];
}

/** The note is an empty folder beside the file, and so is never taken for output. */
function uploadOf(file: string, replace: boolean): Upload {
  const note = `${file}%sent`;
  async function noteSent(isSent: boolean): Promise<void> {
    await (isSent ? mkdir(note) : rm(note, { recursive: true }));
    await syncFolder(dirname(file));
  }
  return { file, replace, wasSent: existsSync(note), noteSent };
}

function moveTo(path: string, file: string, replace: boolean): boolean {
  mkdirSync(dirname(path), { recursive: true });
  if (!replace && lstatSync(path, { throwIfNoEntry: false })) return false;
  renameSync(file, path);
  return true;
}

async function writeDurably(path: string, blocks: Iterable<Buffer>, gzip: boolean): Promise<void> {
  const file = await open(path, 'wx').catch((error: unknown) => {
    if (codeOf(error) !== 'EEXIST') throw error;
    throw new RefusedError(`two files would be named ${posix.basename(path)} on this disk, which may ignore case`);
  });
  async function write(all: AsyncIterable<Buffer> | Iterable<Buffer>): Promise<void> {
    for await (const block of all) await file.appendFile(block);
  }
  try {
    if (gzip) {
      const { createGzip } = await import('node:zlib');
      await pipeline(Readable.from(evenly(blocks), { highWaterMark: 1 }), createGzip({ chunkSize: 256 * 1024 }), write);
    } else await write(blocks);
    await file.datasync();
  } finally {
    await file.close();
  }
}

/** What zlib makes of some bytes may depend on how they are cut, and that depends on where commits fell. */
function* evenly(blocks: Iterable<Buffer>, size: number = 1024 * 1024): Generator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  for (const block of blocks) {
    held = held.length === 0 ? block : Buffer.concat([held, block]);
    for (; held.length >= size; held = held.subarray(size)) yield held.subarray(0, size);
  }
  if (held.length > 0) yield held;
}

/** As `sha256sum` prints it. The companion's name may ask for another algorithm. */
async function checksumLine(path: string, name: string, template: string): Promise<string> {
  const [algorithm = 'sha256'] = /md5|sha(?:1|224|256|384|512)/.exec(template.toLowerCase()) ?? [];
  return `${await digestOf(createReadStream(path), algorithm)}  ${posix.basename(name)}\n`;
}

function unlessThere(error: unknown): void {
  if (codeOf(error) !== 'EEXIST') throw error;
}
