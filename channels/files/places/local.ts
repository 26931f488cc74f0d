import {
  type BigIntStats,
  createReadStream,
  createWriteStream,
  fstatSync,
  readFileSync,
  renameSync,
  statSync,
  unlinkSync,
} from 'node:fs';
import { type FileHandle, lstat, mkdir, open, readdir, rename, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { FatalError, OutageError } from 'millrace';
import { codeOf, messageOf } from 'millrace/kit';
import { syncFolder } from '../write/disk.ts';
import { ChangedFileError } from './errors.ts';
import { readPipe } from './pipe.ts';
import type { Entry, Place } from './place.ts';

/** Each read is a round trip to another thread, so reads are large. */
const READ_SIZE = 256 * 1024;

/** A file up to this size is read in place, which takes a tenth of the time of those trips. */
const SMALL = 32 * 1024;

/** What says nothing about the file, but about this machine or its network just now. */
const PASSING = /^E(?:[MN]FILE|NOMEM|STALE|BUSY|AGAIN)$/;

/** The disk of this machine. Sinks write to it by renaming, and so it needs no `write`. */
export const localPlace: Place = {
  identity: '',

  async read(path, context, from) {
    const stats = await orMissing(path, statOf(path));
    if (!stats) return undefined;
    if (stats.isDirectory()) throw new FatalError(`${path} is a folder. To read its files, add /* or /*.csv to it`);
    if (!stats.isFile()) return readPipe(path, () => createReadStream(path), context);
    const version = versionOf(stats);
    const found = { size: Number(stats.size), version, offset: from?.version === version ? from.offset : 0 };
    if (found.size <= SMALL) {
      const bytes = await orMissing(path, readSmall(path));
      if (bytes && contentOf(statNow(path) ?? stats) !== contentOf(stats)) throw new ChangedFileError(path);
      return bytes && { blocks: [bytes.subarray(found.offset)], ...found };
    }
    const file = await orMissing(path, open(path));
    if (!file) return undefined;
    const close = (): void => void file.close().catch(() => {});
    if (context.signal.aborted) close();
    else context.signal.addEventListener('abort', close);
    return { ...found, blocks: readsOf(file, path, stats, found.offset) };
  },

  async list(folder) {
    const names = await orMissing(folder, readdir(folder));
    const entries = names && (await Promise.all(names.map((name) => entryOf(folder + name, name))));
    return entries?.filter((entry) => entry !== undefined);
  },
};

async function readSmall(path: string): Promise<Buffer> {
  return readFileSync(path);
}

function statOf(path: string): Promise<BigIntStats> {
  return stat(path, { bigint: true });
}

/** With no trip to another thread, and so with no time for the file to change before the next step. */
function statNow(path: string): BigIntStats | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false });
}

function contentOf({ ino, size, mtimeNs }: BigIntStats): string {
  return `${ino}-${size}-${mtimeNs}`;
}

/** A copy may keep the size and the time of what it replaces, but never the time of its last change. */
function versionOf(stats: BigIntStats): string {
  return `${contentOf(stats)}-${stats.ctimeNs}`;
}

async function entryOf(path: string, name: string): Promise<Entry | undefined> {
  const stats = await statOf(path).catch(() => undefined);
  // A broken link, or a name that is not UTF-8, is listed all the same, so that reading it fails.
  if (!stats) return name.includes('\uFFFD') || !(await hasGone(path)) ? { name, version: '' } : undefined;
  if (stats.isDirectory()) return { name, isFolder: true };
  const version = versionOf(stats);
  function isStill(): boolean {
    const now = statNow(path);
    return now !== undefined && versionOf(now) === version;
  }
  return {
    name,
    version,
    size: Number(stats.size),
    modified: Number(stats.mtimeMs),
    async move(to) {
      await mkdir(dirname(to), { recursive: true });
      if (!isStill()) return false;
      try {
        renameSync(path, to);
        return true;
      } catch (error) {
        if (codeOf(error) !== 'EXDEV') throw error;
      }
      await copyDurably(path, to);
      if (!isStill()) return false;
      unlinkSync(path);
      return true;
    },
  };
}

function hasGone(path: string): Promise<boolean> {
  return lstat(path).then(
    () => false,
    (error: unknown) => codeOf(error) === 'ENOENT',
  );
}

/** To another disk, which a rename can't reach. */
async function copyDurably(path: string, to: string): Promise<void> {
  const partial = join(dirname(to), `.${basename(to)}.partial`);
  await pipeline(createReadStream(path), createWriteStream(partial, { flush: true }));
  await rename(partial, to);
  await syncFolder(dirname(to));
}

/** Two buffers take turns, one being filled while the other is used. New ones would pile up until a full collection. */
async function* readsOf(
  file: FileHandle,
  path: string,
  opened: BigIntStats,
  offset: number,
): AsyncGenerator<Uint8Array> {
  let position = offset;
  async function readInto(buffer: Buffer): Promise<{ buffer: Buffer; bytesRead: number }> {
    const read = await file.read({ buffer, position }).catch((error: unknown) => Promise.reject(explain(path, error)));
    position += read.bytesRead;
    // At the end, its name must not have gone to another file either.
    const named = read.bytesRead === 0 ? statNow(path) : undefined;
    if (contentOf(named ?? fstatSync(file.fd, { bigint: true })) !== contentOf(opened))
      throw new ChangedFileError(path);
    return read;
  }
  const size = Math.min(READ_SIZE, Number(opened.size) + 1024);
  let spare: Buffer = Buffer.allocUnsafe(size);
  let next = readInto(Buffer.allocUnsafe(size));
  for (let { buffer, bytesRead } = await next; bytesRead > 0; { buffer, bytesRead } = await next) {
    next = readInto(spare);
    // Its failure is met when it is awaited, unless the reader has stopped by then.
    next.catch(() => {});
    spare = buffer;
    yield buffer.subarray(0, bytesRead);
  }
}

function orMissing<T>(path: string, work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) =>
    codeOf(error) === 'ENOENT' ? undefined : Promise.reject(explain(path, error)),
  );
}

function explain(path: string, error: unknown): Error {
  const message = `${path} can't be read: ${messageOf(error)}`;
  return PASSING.test(codeOf(error) ?? '') ? new OutageError(message) : new FatalError(message);
}
