import { constants, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { RefusedError, type SinkContext, type Writer } from 'millrace';
import { foreignFile, lostOutput, sizeOf, syncFolder } from './disk.ts';
import type { Encoder } from './encoder.ts';
import type { Output } from './output.ts';

/** The last chunk's bytes, and where in the file they belong. */
export interface Tail {
  offset: number;
  bytes: Uint8Array;
  state: unknown;
}

export function neverComplete(name: string, what: string): RefusedError {
  return new RefusedError(
    `a polling job never completes ${name}, and ${what} can't grow. Let it complete one file after another with the option roll, such as { every: '1h' }`,
  );
}

/**
 * A file that others may read while it grows. A chunk's bytes commit in the store first, and are then written at their
 * offset. Doing that again, after a crash or by a writer that has lost its lease, puts the same bytes in the same place.
 */
export async function growingFile<T>(
  { site, settings }: Output<T>,
  encoder: Encoder<T>,
  { receipt }: SinkContext<Tail>,
): Promise<Writer<T, Tail>> {
  const path = site.folder + site.rest;
  const size = (await sizeOf(path)) ?? 0;
  if (!receipt && size > 0 && !settings.overwrite) throw foreignFile(path);
  if (receipt && (size < receipt.offset || size > receipt.offset + receipt.bytes.length)) throw lostOutput(path);
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, constants.O_WRONLY | constants.O_CREAT | (receipt ? 0 : constants.O_TRUNC));
  let length = 0;
  let state: unknown;

  async function committed({ offset, bytes, state: after }: Tail): Promise<void> {
    for (let done = 0; done < bytes.length;)
      done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
    await file.datasync();
    length = offset + bytes.length;
    state = after;
  }

  try {
    await syncFolder(dirname(path));
    if (receipt) await committed(receipt);
  } catch (error) {
    await file.close();
    throw error;
  }
  return {
    async commit(rows) {
      // A file that was moved away or cut would take the rows where nobody looks for them.
      if ((await sizeOf(path)) !== length) throw lostOutput(path);
      const encoded = encoder.rows(rows, state);
      if (encoder.end(encoded.state).length > 0)
        throw neverComplete(path, 'a file with a trailer or a closing bracket');
      return { offset: length, ...encoded };
    },
    committed,
    close: () => file.close(),
  };
}
