import { RecordError, RowsRefusedError, type SinkContext } from 'millrace';
import { show } from 'millrace/kit';
import { atEnd, formatEach } from '../format.ts';
import type { Output } from './output.ts';

const BYTE_ORDER_MARK = Buffer.from('\uFEFF');

/** The library takes these names for windows-1252, which has more characters. */
const BEYOND: Record<string, RegExp> = { 'us-ascii': /\P{ASCII}/gu, 'iso-8859-1': /[\u{100}-\u{10FFFF}]/gu };

/** In these the library writes some characters as others, such as ¥ as a backslash, so its bytes are read back. */
const SUBSTITUTING = /^(?:shift_jis|euc-|iso-2022-|gb|big5)/;

export interface Encoded {
  bytes: Buffer;
  state: unknown;
}

/** A format's writer, whose bytes are in the file's encoding. */
export interface Encoder<T> {
  rows(rows: readonly T[], state: unknown): Encoded;
  end(state: unknown): Buffer;
}

export async function openEncoder<T>({ writer, settings }: Output<T>, context: SinkContext): Promise<Encoder<T>> {
  const { encoding, bom = encoding.startsWith('utf-16') } = settings;
  const transcode = encoding === 'utf-8' ? (bytes: Buffer) => bytes : await transcoderTo(encoding);
  const encode = (bytes: Buffer, state: unknown): Buffer =>
    transcode(bom && state === undefined ? Buffer.concat([BYTE_ORDER_MARK, bytes]) : bytes);
  return {
    rows(rows, before) {
      const { bytes, state, headerEnd, rowEnds } = writer.rows(rows, before, context);
      try {
        return { bytes: encode(bytes, before), state };
      } catch (error) {
        atEnd('header', () => transcode(bytes.subarray(0, headerEnd)));
        formatEach(rowEnds, (end, index) => transcode(bytes.subarray(rowEnds[index - 1] ?? headerEnd, end)));
        throw new RowsRefusedError([{ index: 0, error }]);
      }
    },
    end(state) {
      const bytes = writer.end?.(state, context) ?? Buffer.alloc(0);
      return atEnd(state === undefined ? 'header or trailer' : 'trailer', () => encode(bytes, state));
    },
  };
}

async function transcoderTo(encoding: string): Promise<(bytes: Buffer) => Buffer> {
  const { encode } = await import('iconv-lite');
  function invalidCharHandler(character: string): never {
    throw new RecordError(`${show(character)} can't be written in the encoding ${encoding}`);
  }
  const beyond = BEYOND[encoding];
  const encodeText = (text: string): Buffer =>
    encode(beyond ? text.replace(beyond, invalidCharHandler) : text, encoding, { invalidCharHandler })!;
  if (!SUBSTITUTING.test(encoding)) return (bytes) => encodeText(bytes.toString());
  const { TextDecoder } = await import('@exodus/bytes/encoding.js');
  const decoder = new TextDecoder(encoding);
  return (bytes) => {
    const text = bytes.toString();
    const encoded = encodeText(text);
    if (decoder.decode(encoded) === text) return encoded;
    return invalidCharHandler(Array.from(text).find((each) => decoder.decode(encodeText(each)) !== each) ?? text);
  };
}
