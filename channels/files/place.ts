import { type FileHandle, open } from 'node:fs/promises';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { codeOf, FatalError, kindOf, messageOf, option, OutageError, redact, RefusedError } from 'millrace';
import { basicAuthOf } from '../http/basic-auth.ts';
import { isTransient } from '../http/status.ts';

/** Where a file is, whatever its format. */
export interface Place {
  /** For people: as the user wrote it, with no secret. */
  readonly name: string;
  readonly identity: string;
  /** Set if the file is on this machine. */
  readonly path?: string;
  /** The signal ends the stream, and frees what it holds. */
  open(signal: AbortSignal): Promise<Bytes>;
}

export interface Bytes {
  /** Each is valid only until the next is asked for. */
  blocks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  size: number | undefined;
}

/** Each read is a round trip to another thread, so reads are large. Text is cheapest to collect in small pieces. */
const READ_SIZE = 256 * 1024;
const BLOCK_SIZE = 64 * 1024;

export function placeOf(given: unknown, label: string): Place {
  const location = given instanceof URL ? given.href : option.text(given, label);
  if (!/^[a-z][\w+.-]+:\/\//i.test(location)) return filePlace(location);
  const url = URL.parse(location);
  if (url?.protocol === 'file:') return filePlace(fileURLToPath(url));
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return urlPlace(url);
  throw new RefusedError(`${label} must be a path, or an http:// or https:// URL, but it is '${redact(location)}'`);
}

function filePlace(name: string): Place {
  const path = resolve(name);
  const explain = (error: unknown): FatalError =>
    new FatalError(
      codeOf(error) === 'ENOENT' ? `there is no file ${path}` : `${name} can't be read: ${messageOf(error)}`,
    );
  return {
    name,
    identity: path,
    path,
    async open(signal) {
      const file = await open(path).catch((error: unknown) => Promise.reject(explain(error)));
      const stats = await file.stat();
      signal.addEventListener('abort', () => void file.close());
      return { blocks: inBlocks(readsOf(file), explain), size: stats.isFile() ? stats.size : undefined };
    },
  };
}

/** Two buffers take turns, one being filled while the other is used. New ones would pile up until a full collection. */
async function* readsOf(file: FileHandle): AsyncGenerator<Uint8Array> {
  let spare: Buffer = Buffer.allocUnsafe(READ_SIZE);
  let next = file.read<Buffer>({ buffer: Buffer.allocUnsafe(READ_SIZE) });
  for (let { buffer, bytesRead } = await next; bytesRead > 0; { buffer, bytesRead } = await next) {
    next = file.read({ buffer: spare });
    // Its failure is met when it is awaited, unless the reader has stopped by then.
    next.catch(() => {});
    spare = buffer;
    yield buffer.subarray(0, bytesRead);
  }
}

function urlPlace(url: URL): Place {
  // fetch drops this header when a redirect leads to another origin.
  const headers = basicAuthOf(url);
  const bare = url.origin + url.pathname + url.search;
  const name = url.origin + url.pathname;

  function explain(error: unknown): Error {
    const message = `${name} can't be read: ${messageOf(error instanceof Error ? (error.cause ?? error) : error)}`;
    return kindOf(error) === 'outage' ? new OutageError(message) : new FatalError(message);
  }

  return {
    name,
    identity: redact(bare),
    async open(signal) {
      const reply = await fetch(bare, { headers, signal }).catch((error: unknown) => Promise.reject(explain(error)));
      if (reply.status !== 200) {
        await reply.body?.cancel();
        const message = `${name} answered ${reply.status} ${reply.statusText}`.trim();
        throw isTransient(reply.status) ? new OutageError(message) : new FatalError(message);
      }
      // The length of a compressed reply is not that of what fetch makes of it.
      const length = reply.headers.has('content-encoding') ? null : reply.headers.get('content-length');
      return {
        blocks: reply.body ? inBlocks(reply.body, explain) : [],
        size: length === null ? undefined : Number(length),
      };
    },
  };
}

async function* inBlocks(
  blocks: AsyncIterable<Uint8Array>,
  explain: (error: unknown) => Error,
): AsyncGenerator<Uint8Array> {
  try {
    for await (const block of blocks) {
      for (let start = 0; start < block.length; start += BLOCK_SIZE) yield block.subarray(start, start + BLOCK_SIZE);
    }
  } catch (error) {
    throw explain(error);
  }
}
