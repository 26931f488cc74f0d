import { promisify } from 'node:util';
import { brotliDecompress, inflateRaw, unzip } from 'node:zlib';

export const ACCEPTED_ENCODINGS = 'gzip, deflate, br';

/** Undoes a `content-encoding`. Beyond `maxOutputLength` it rejects with the code `ERR_BUFFER_TOO_LARGE`. */
export async function decompress(body: Buffer, encodings: string, maxOutputLength: number): Promise<Buffer> {
  for (const name of encodings.toLowerCase().split(',').toReversed()) {
    const decoder = decoderOf(name.trim(), body);
    if (decoder) body = await promisify(decoder)(body, { maxOutputLength });
  }
  return body;
}

function decoderOf(name: string, body: Buffer): typeof unzip | undefined {
  if (name === 'br') return brotliDecompress;
  // Some servers leave out the zlib header, whose first byte ends in 8.
  if (name === 'deflate') return (body[0]! & 0x0f) === 8 ? unzip : inflateRaw;
  return name === 'gzip' || name === 'x-gzip' ? unzip : undefined;
}
