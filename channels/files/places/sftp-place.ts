import { hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { type ChannelContext, FatalError } from 'millrace';
import { messageOf } from 'millrace/kit';
import type { FileEntryWithStats, Stats } from 'ssh2';
import { ChangedFileError } from './errors.ts';
import { PerExecution } from './per-execution.ts';
import type { Entry, Place } from './place.ts';
import { type Ask, type Login, SftpSession, STATUS, StatusError } from './sftp-session.ts';

/** Every server takes reads and writes of this size. Several are in flight, or each would wait a round trip. */
const BLOCK_SIZE = 32 * 1024;
const READS_AT_ONCE = 32;
const WRITES_AT_ONCE = 64;

const sessions = new PerExecution<SftpSession>();

/** A path that starts with `/~/` counts from the user's home folder. */
export function sftpPlace(login: Login): Place {
  const connect = (context: ChannelContext): Promise<Ask> =>
    sessions.get(context, JSON.stringify(login), () => new SftpSession(login)).open(context.signal);

  async function entryOf(ask: Ask, folder: string, { filename: name, attrs }: FileEntryWithStats): Promise<Entry> {
    const path = folder + name;
    const stats = attrs.isSymbolicLink()
      ? await statOf(ask, path).catch((error: unknown) =>
          error instanceof StatusError ? undefined : Promise.reject(error),
        )
      : attrs;
    if (!stats) return { name, version: '' };
    if (stats.isDirectory()) return { name, isFolder: true };
    const version = versionOf(stats);
    return {
      name,
      version,
      size: stats.size,
      modified: stats.mtime * 1000,
      async move(to, context) {
        const askNow = await connect(context);
        await makeFolder(askNow, posix.dirname(to));
        const now = await statOf(askNow, path);
        if (!now || versionOf(now) !== version) return false;
        await replace(askNow, path, to);
        return true;
      },
    };
  }

  return {
    identity: login.name,

    async read(path, context) {
      const ask = await connect(context);
      const handle = await orMissing(ask<Buffer>(path, (sftp, done) => sftp.open(remote(path), 'r', done)));
      if (!handle) return undefined;
      const close = (): void => void ask(path, (sftp, done) => sftp.close(handle, done)).catch(() => {});
      if (context.signal.aborted) close();
      else context.signal.addEventListener('abort', close);
      const stats = await statOf(ask, path);
      if (!stats) return undefined;
      const name = login.name + path;
      if (stats.isDirectory()) throw new FatalError(`${name} is a folder. To read its files, add /* or /*.csv to it`);
      return { blocks: readsOf(ask, { handle, path, name, stats }), size: stats.size, version: versionOf(stats) };
    },

    async list(folder, context) {
      const ask = await connect(context);
      const found = await orMissing(
        ask<FileEntryWithStats[]>(folder, (sftp, done) => sftp.readdir(remote(folder), done)),
      );
      return found && Promise.all(found.map((entry) => entryOf(ask, folder, entry)));
    },

    async write(path, context, { file, replace: mayReplace, wasSent, noteSent }) {
      const ask = await connect(context);
      const folder = posix.dirname(path);
      // Another try at the same upload takes over what the last one left.
      const partial = `${folder}/.millrace-${hash('sha256', file).slice(0, 16)}.partial`;
      if (wasSent && !(await statOf(ask, partial))) {
        context.log.info(`${login.name}${path} was sent before the job was interrupted, and is not sent again`);
        return true;
      }
      if (wasSent) await noteSent(false);
      if (!mayReplace && (await statOf(ask, path))) return false;
      await makeFolder(ask, folder);
      await put(ask, file, partial, path);
      await noteSent(true);
      try {
        // The protocol's own rename fails rather than replace a file.
        await (mayReplace ? replace : rename)(ask, partial, path);
      } catch (error) {
        if (error instanceof StatusError) await noteSent(false);
        throw error;
      }
      return true;
    },
  };
}

function remote(path: string): string {
  return path.replace(/^\/~(?=\/|$)/, '.');
}

function versionOf({ size, mtime }: Stats): string {
  return `${size}-${mtime}`;
}

function orMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) =>
    error instanceof StatusError && error.status === STATUS.noSuchFile ? undefined : Promise.reject(error),
  );
}

function statOf(ask: Ask, path: string): Promise<Stats | undefined> {
  return orMissing(ask<Stats>(path, (sftp, done) => sftp.stat(remote(path), done)));
}

async function makeFolder(ask: Ask, path: string): Promise<void> {
  if (path === '/' || (await statOf(ask, path))) return;
  await makeFolder(ask, posix.dirname(path));
  try {
    await ask(path, (sftp, done) => sftp.mkdir(remote(path), done));
  } catch (error) {
    if (!(await statOf(ask, path))) throw error;
  }
}

function rename(ask: Ask, from: string, to: string): Promise<void> {
  return ask(to, (sftp, done) => sftp.rename(remote(from), remote(to), done));
}

/** The driver throws at once for an extension that the server does not offer. Some offer one, and then refuse it. */
function isUnsupported(error: unknown): boolean {
  return error instanceof StatusError ? error.status === STATUS.unsupported : /does not support/.test(messageOf(error));
}

/**
 * Leaves the file on the server's disk, where it has OpenSSH's extension for that. Otherwise a power cut there could leave a
 * short file under the final name. The driver's `fastPut` hides its handle, and some servers take a second open for a new upload.
 */
async function put(ask: Ask, file: string, path: string, shownAs: string): Promise<void> {
  const handle = await ask<Buffer>(shownAs, (sftp, done) => sftp.open(remote(path), 'w', done));
  const close = (): Promise<void> => ask(shownAs, (sftp, done) => sftp.close(handle, done));
  try {
    const writes: Promise<void>[] = [];
    let position = 0;
    for await (const block of createReadStream(file, { highWaterMark: BLOCK_SIZE }) as AsyncIterable<Buffer>) {
      const written = ask(shownAs, (sftp, done) => sftp.write(handle, block, 0, block.length, position, done));
      written.catch(() => {});
      position += block.length;
      if (writes.push(written) === WRITES_AT_ONCE) await writes.shift();
    }
    await Promise.all(writes);
    await ask(shownAs, (sftp, done) => sftp.ext_openssh_fsync(handle, done)).catch((error: unknown) => {
      if (!isUnsupported(error)) throw error;
    });
  } catch (error) {
    await close().catch(() => {});
    throw error;
  }
  await close();
}

/** Only OpenSSH's extension does it in one step. */
async function replace(ask: Ask, from: string, to: string): Promise<void> {
  try {
    await ask(to, (sftp, done) => sftp.ext_openssh_rename(remote(from), remote(to), done));
  } catch (error) {
    if (!isUnsupported(error)) throw error;
    await orMissing(ask(to, (sftp, done) => sftp.unlink(remote(to), done)));
    await rename(ask, from, to);
  }
}

interface OpenFile {
  handle: Buffer;
  path: string;
  name: string;
  stats: Stats;
}

/** Bytes are given only once the file has been seen unchanged after they were read. */
async function* readsOf(ask: Ask, { handle, path, name, stats }: OpenFile): AsyncGenerator<Uint8Array> {
  async function fill(buffer: Buffer, position: number): Promise<void> {
    for (let at = 0; at < buffer.length;) {
      const length = await ask<number>(path, (sftp, done) =>
        sftp.read(handle, buffer, at, buffer.length - at, position + at, done),
      );
      if (length === 0) throw new ChangedFileError(name);
      at += length;
    }
  }
  async function readAt(position: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(Math.min(BLOCK_SIZE * READS_AT_ONCE, stats.size - position));
    const starts = Array.from({ length: Math.ceil(buffer.length / BLOCK_SIZE) }, (_, index) => index * BLOCK_SIZE);
    await Promise.all(starts.map((start) => fill(buffer.subarray(start, start + BLOCK_SIZE), position + start)));
    if (versionOf((await statOf(ask, path)) ?? stats) !== versionOf(stats)) throw new ChangedFileError(name);
    return buffer;
  }
  let next = readAt(0);
  for (let position = 0; ;) {
    const buffer = await next;
    position += buffer.length;
    if (position < stats.size) (next = readAt(position)).catch(() => {});
    yield buffer;
    if (position === stats.size) return;
  }
}
