import { FatalError, type SinkContext, type Writer } from 'millrace';
import { kindOf } from 'millrace/kit';
import { localPlace } from '../places/local.ts';
import { digestAt, digestOf, versionAt } from '../read/download.ts';
import { foreignFile, lostOutput } from './disk.ts';
import type { Encoded, Encoder } from './encoder.ts';
import { gzipped, isGzipped, type Output } from './output.ts';
import { Publisher } from './publisher.ts';
import { type StagedReceipt, Staging } from './staging.ts';

export interface WholeReceipt extends StagedReceipt {
  state: unknown;
}

const BATCH = 'end';

/** A finite job's one file, which gets its name when it is complete. */
export async function wholeFile<T>(
  output: Output<T>,
  encoder: Encoder<T>,
  context: SinkContext<WholeReceipt>,
): Promise<Writer<T, WholeReceipt>> {
  const { site } = output;
  const { receipt } = context;
  if (!receipt) await refuseForeignFile(output, encoder, context);
  const staging = await Staging.open(output, context);
  const publisher = new Publisher(output, staging, context);
  const isEnding = staging.isPublished || publisher.hasBegun(BATCH);
  const segments = staging.segments(receipt?.segments);
  const early = new WeakMap<T[], Encoded & { before: unknown }>();
  const expected: T[][] = [];
  let state = receipt?.state;
  /** The state after all rows that are expected, while nothing has kept those from being encoded. */
  let ahead: { state: unknown } | undefined = { state };

  /** Rows that have been encoded can be let go of. */
  function encodeAhead(): void {
    for (const rows of expected.splice(0)) {
      if (!ahead) return;
      try {
        const encoded = encoder.rows(rows, ahead.state);
        early.set(rows, { ...encoded, before: ahead.state });
        ahead = { state: encoded.state };
        rows.fill(undefined as T);
      } catch {
        // `commit` meets the same error.
        ahead = undefined;
      }
    }
  }

  function encode(rows: T[]): Encoded {
    if (!early.has(rows)) encodeAhead();
    const encoded = early.get(rows);
    if (encoded && encoded.before !== state)
      throw new FatalError('the sink was given other rows than it was to expect');
    if (!encoded) ahead = undefined;
    return encoded ?? encoder.rows(rows, state);
  }

  async function publish(): Promise<void> {
    const closing = encoder.end(state);
    if (closing.length > 0 && !isEnding) await segments.append(closing).then(() => segments.sync());
    const file = { name: site.rest, blocks: segments.blocks(0, segments.length), sameAs: segments.onlyFile };
    await publisher.publish(BATCH, [file]);
  }

  return {
    // A turn later the store is syncing the chunk before them, and there is nothing else to do.
    expect(rows) {
      expected.push(rows);
      setImmediate(encodeAhead);
    },
    async commit(rows) {
      if (isEnding) throw lostOutput(site.identity);
      const encoded = encode(rows);
      await segments.append(encoded.bytes);
      await segments.sync();
      ({ state } = encoded);
      return { ...staging.receiptOf(segments), state };
    },
    committed: () => staging.committed(),
    async close(complete) {
      expected.length = 0;
      try {
        if (complete && !staging.isPublished) await publish();
      } finally {
        await segments.close();
      }
      await (complete ? staging.finish() : staging.leave());
    },
  };
}

/** Before any work is done. A file with no rows may be from a run that was killed just as it had named it. */
async function refuseForeignFile<T>(output: Output<T>, encoder: Encoder<T>, context: SinkContext): Promise<void> {
  const { place, folder, rest } = output.site;
  if (output.settings.overwrite) return;
  // Who may only write to a place learns it when the file is sent.
  const isThere = await versionAt(place, folder + rest, context).catch((error: unknown) =>
    kindOf(error) === 'fatal' && place !== localPlace ? undefined : Promise.reject(error),
  );
  if (isThere === undefined) return;
  const empty = encoder.end(undefined);
  const own = await digestOf([isGzipped(output) ? await gzipped(empty) : empty]);
  if ((await digestAt(place, folder + rest, context)) !== own)
    throw foreignFile(place.identity + folder + rest, output.isSupplement);
}
