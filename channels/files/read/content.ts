import { pipeline, Readable } from 'node:stream';
import { FatalError } from 'millrace';
import { codeOf, messageOf } from 'millrace/kit';
import { explained } from '../places/errors.ts';
import type { Download } from './download.ts';

/** Enough to tell a compression, an encoding or a foreign format by. */
const START = 8;

/** What a file holds, which for a gzipped one is not its bytes. */
export interface Content {
  readonly blocks: AsyncIterator<Uint8Array>;
  /** Its first bytes, which the blocks have too. */
  readonly start: Uint8Array;
  readonly isGzipped: boolean;
  /** Set if its offsets are those of the file. */
  readonly version: string | undefined;
  /** How much of the file has been read, given how much of the last block is unused. */
  fraction(unused: number): number | undefined;
}

export async function contentOf(download: Download, name: string, signal: AbortSignal): Promise<Content> {
  const { size, offset, version } = download;
  const tally = { read: offset };
  const raw = await peek(counted(download.blocks, tally));
  if (offset === 0 && raw.start.length < 2 && /\.gz$/i.test(name))
    throw new FatalError(`${name} is cut off: it is too short to be gzipped`);
  const isGzipped = offset === 0 && raw.start[0] === 0x1f && raw.start[1] === 0x8b;
  const { start, blocks } = isGzipped ? await peek(await gunzipped(raw.blocks, name, signal)) : raw;
  return {
    start,
    blocks,
    isGzipped,
    version: isGzipped ? undefined : version,
    fraction: (unused) => (size ? (tally.read - (isGzipped ? 0 : unused)) / size : undefined),
  };
}

async function* counted(blocks: AsyncIterable<Uint8Array>, tally: { read: number }): AsyncGenerator<Uint8Array> {
  for await (const block of blocks) {
    tally.read += block.length;
    yield block;
  }
}

async function peek(
  blocks: AsyncGenerator<Uint8Array>,
): Promise<{ start: Uint8Array; blocks: AsyncGenerator<Uint8Array> }> {
  let start = Buffer.alloc(0);
  while (start.length < START) {
    const next = await blocks.next();
    if (next.done) break;
    start = Buffer.concat([start, next.value]);
  }
  return { start, blocks: startingWith(start, blocks) };
}

async function* startingWith(start: Uint8Array, rest: AsyncGenerator<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield start;
  yield* rest;
}

async function gunzipped(
  blocks: AsyncIterable<Uint8Array>,
  name: string,
  signal: AbortSignal,
): Promise<AsyncGenerator<Uint8Array>> {
  const { createGunzip } = await import('node:zlib');
  // The stream reads ahead, and a block is valid only until the next.
  async function* copies(): AsyncGenerator<Buffer> {
    for await (const block of blocks) yield Buffer.from(block);
  }
  const stream = pipeline(
    Readable.from(copies(), { highWaterMark: 1 }),
    createGunzip({ chunkSize: 256 * 1024 }),
    () => {},
  );
  signal.addEventListener('abort', () => stream.destroy());
  return explained(stream, (error) =>
    codeOf(error)?.startsWith('Z_')
      ? new FatalError(`${name} is gzipped, but cut off or damaged: ${messageOf(error)}`)
      : (error as Error),
  );
}
