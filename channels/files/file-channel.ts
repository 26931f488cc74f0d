import type { Sink, Source } from 'millrace';
import type { FileSettings } from './file-options.ts';
import { type FileReceipt, fileSink } from './file-sink.ts';
import type { FileFormat } from './format.ts';
import { type Bytes, type Place, placeOf } from './place.ts';
import { textSource } from './text-source.ts';
import { TextStream } from './text-stream.ts';

export { type FileOptions, fileOptions, type FileSettings } from './file-options.ts';

export type Location = string | URL | { place: { identity: string; read(path: string): Promise<Bytes> }; path: string };

/** Files that give messages of the type `Read`, and take ones of the type `Written`. */
export type FileChannel<Read, Written = Read> = Source<Read> & Sink<Written, FileReceipt>;

/** Joins a format to a location. `label` names the function that the user called, such as `csv()`. */
export function fileChannel<T, Learned, State>(
  location: Location,
  label: string,
  { encoding, overwrite }: FileSettings,
  { read, verify, checkStart, write }: FileFormat<T, Learned, State>,
): FileChannel<T> {
  const found: Place =
    typeof location === 'object' && location !== null && 'place' in location
      ? { name: location.path, identity: location.place.identity, open: () => location.place.read(location.path) }
      : placeOf(location, `the first argument of ${label}`);
  async function* checked(blocks: Bytes['blocks']): AsyncGenerator<Uint8Array> {
    let isFirst = true;
    for await (const block of blocks) {
      if (isFirst) checkStart?.(block, found.name);
      isFirst = false;
      yield block;
    }
  }
  const place: Place = {
    ...found,
    open: (signal) => found.open(signal).then(({ blocks, size }) => ({ blocks: checked(blocks), size })),
  };
  return {
    ...textSource<T, Learned>(place, encoding, async (text, learned, context) => {
      if (verify) {
        const whole = await TextStream.open(place, encoding, context.signal);
        await verify(whole, context).finally(() => whole.close());
      }
      return read(text, learned, context);
    }),
    ...fileSink<T>(place, overwrite, {
      format(rows, state, context) {
        const written = write.rows(rows, state as State, context);
        return { bytes: written.bytes, fields: written.state as string[] };
      },
      empty: (context) => write.end?.(undefined, context).toString() ?? '',
      end: (state, context) => write.end?.(state as State, context) ?? Buffer.alloc(0),
    }),
  };
}
