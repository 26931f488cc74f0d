import { RecordError, RowsRefusedError, type SinkContext } from 'millrace';
import { show } from 'millrace/kit';
import { formatEach } from '../format.ts';
import type { Output } from './output.ts';

const BYTE_ORDER_MARK = Buffer.from('\uFEFF');

/** The library takes these names for windows-1252, which has more characters. */
const BEYOND: Record<string, RegExp> = { 'us-ascii': /\P{ASCII}/gu, 'iso-8859-1': /[\u{100}-\u{10FFFF}]/gu };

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
      const { bytes, state } = writer.rows(rows, before, context);
      try {
        return { bytes: encode(bytes, before), state };
      } catch (error) {
        formatEach(rows, (row) => transcode(writer.rows([row], before, context).bytes));
        throw new RowsRefusedError([{ index: 0, error }]);
      }
    },
    end: (state) => encode(writer.end?.(state, context) ?? Buffer.alloc(0), state),
  };
}

async function transcoderTo(encoding: string): Promise<(bytes: Buffer) => Buffer> {
  const { encode } = await import('iconv-lite');
  function invalidCharHandler(character: string): never {
    throw new RecordError(`${show(character)} can't be written in the encoding ${encoding}`);
  }
  const beyond = BEYOND[encoding];
  return (bytes) => {
    const text = bytes.toString();
    return encode(beyond ? text.replace(beyond, invalidCharHandler) : text, encoding, { invalidCharHandler })!;
  };
}
