import { FatalError, type SinkContext, type Writer } from 'millrace';
import { messageOf } from 'millrace/kit';
import type { Encoder } from './encoder.ts';
import { gzipped, isGzipped, type Output } from './output.ts';

export interface StreamReceipt {
  state: unknown;
}

/** What has been printed can't be taken back, so after a crash the last chunk may come twice. */
export function standardOutput<T>(
  output: Output<T>,
  encoder: Encoder<T>,
  { receipt }: SinkContext<StreamReceipt>,
): Writer<T, StreamReceipt> {
  let state = receipt?.state;
  // The write's callback gets the error too.
  const ignore = (): void => {};
  process.stdout.on('error', ignore);

  async function print(bytes: Buffer): Promise<void> {
    // Gzipped pieces in a row are one gzipped stream.
    const piece = isGzipped(output) ? await gzipped(bytes) : bytes;
    const error = await new Promise((resolve) => process.stdout.write(piece, resolve));
    if (error) throw new FatalError(`stdout takes no more: ${messageOf(error)}`);
  }

  return {
    async commit(rows) {
      const encoded = encoder.rows(rows, state);
      await print(encoded.bytes);
      ({ state } = encoded);
      return { state };
    },
    async close(complete) {
      if (complete) await print(encoder.end(state));
      process.stdout.off('error', ignore);
    },
  };
}
