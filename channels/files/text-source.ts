import { TextDecoder } from 'node:util';
import { option, type Reader, RefusedError, type Source } from 'millrace';
import type { OpenRecords, RecordReader } from './format.ts';
import type { Place } from './place.ts';
import { lineOfKey } from './record-key.ts';
import { type TextMark, TextStream } from './text-stream.ts';

export type { OpenRecords, RecordReader, Records } from './format.ts';

export interface TextPosition<Learned> extends TextMark {
  learned: Learned;
}

export const encodingOption = option.withDefault(
  option.define("an encoding such as 'utf-8', 'windows-1252' or 'utf-16le'", (value) => {
    try {
      return new TextDecoder(value as string).encoding;
    } catch {
      return undefined;
    }
  }),
  'utf-8',
);

/** A resumable source over a text file. Its fingerprint is the digest of the text. */
export function textSource<T, Learned>(
  place: Place,
  encoding: string,
  openRecords: OpenRecords<T, Learned>,
): Source<T, TextPosition<Learned>> {
  return {
    identity: place.identity,
    place: (key) => `${place.name} line ${lineOfKey(key)}`,

    async openReader(context, position) {
      if (context.polling)
        throw new RefusedError(`${place.name} is a file, which has an end. Use read() for it, not poll()`);
      const text = await TextStream.open(place, encoding, context.signal);
      if (position) await text.resume(position);
      return pagesOf(text, await openRecords(text, position?.learned, context));
    },

    async fingerprint({ signal }) {
      const text = await TextStream.open(place, encoding, signal);
      await text.skipTo(Infinity).finally(() => text.close());
      return text.mark.digest;
    },
  };
}

function pagesOf<T, Learned>(text: TextStream, records: RecordReader<T, Learned>): Reader<T, TextPosition<Learned>> {
  let { offset } = text.mark;
  let hasGivenPage = false;
  return {
    async read(max) {
      // Even an empty file gives one page, so that its fingerprint commits.
      const page = (await records.next(max)) ?? (hasGivenPage ? undefined : { values: [] });
      if (!page) return 'end';
      hasGivenPage = true;
      const { mark, fraction } = text;
      const bytes = mark.offset - offset;
      offset = mark.offset;
      return { ...page, position: { ...mark, learned: records.learned }, bytes, fraction, fingerprint: mark.digest };
    },
    close: () => text.close(),
  };
}
