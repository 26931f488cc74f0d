import { createHash } from 'node:crypto';
import { type ChannelContext, OutageError } from 'millrace';
import { kindOf } from 'millrace/kit';
import { closerOf } from '../../closer.ts';
import type { Bytes, Place, ResumePoint } from '../places/place.ts';

/** A file's bytes, which end only where the file does. */
export interface Download extends Bytes {
  blocks: AsyncIterable<Uint8Array>;
  offset: number;
}

/** Undefined if there is no such file. The context's signal frees what it holds. */
export async function download(
  place: Place,
  path: string,
  context: ChannelContext,
  from?: ResumePoint,
): Promise<Download | undefined> {
  const first = await place.read(path, context, from);
  if (!first) return undefined;
  return Object.assign({}, first, { offset: first.offset ?? 0, blocks: whole(first, place, path, context) });
}

/** As long as each request gets further, another takes up where it broke off. */
async function* whole(bytes: Bytes, place: Place, path: string, context: ChannelContext): AsyncGenerator<Uint8Array> {
  const { size, version, offset = 0 } = bytes;
  for (let at = offset, start = at; ; start = at) {
    try {
      for await (const block of bytes.blocks) {
        at += block.length;
        yield block;
      }
      if (at >= (size ?? 0)) return;
      throw new OutageError(`${place.identity}${path} was cut off after ${at} of its ${size} bytes`);
    } catch (error) {
      if (kindOf(error) !== 'outage' || version === undefined || at === start) throw error;
      const rest = await place.read(path, context, { offset: at, version });
      if (rest?.offset !== at) throw error;
      bytes = rest;
    }
  }
}

/** Gives `use` a context whose signal also fires once that has ended, so that what it has opened is freed. */
async function briefly<Context extends ChannelContext, T>(
  context: Context,
  use: (context: Context) => Promise<T>,
): Promise<T> {
  const closer = closerOf(context.signal);
  try {
    return await use({ ...context, signal: closer.signal });
  } finally {
    closer.abort(CLOSED);
  }
}

/** The reason with which a closer fires. Each would otherwise make an error of its own, with a stack. */
export const CLOSED = new DOMException('the file has been closed', 'AbortError');

export async function digestOf(blocks: Bytes['blocks'], algorithm: string = 'sha256'): Promise<string> {
  const hash = createHash(algorithm);
  for await (const block of blocks) hash.update(block);
  return hash.digest('hex');
}

/** The SHA-256 of a file, or undefined if there is none. */
export function digestAt(place: Place, path: string, context: ChannelContext): Promise<string | undefined> {
  return briefly(context, async (brief) => {
    const found = await download(place, path, brief);
    return found && digestOf(found.blocks);
  });
}

/** What changes when a file does, or undefined if there is none. */
export function versionAt(place: Place, path: string, context: ChannelContext): Promise<string | undefined> {
  return briefly(context, async (brief) => {
    const found = await place.read(path, brief);
    return found && (found.version ?? String(found.size));
  });
}
