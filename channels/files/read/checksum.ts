import { posix } from 'node:path';
import { FatalError } from 'millrace';
import type { TextStream } from '../text-stream.ts';

/** By the number of hexadecimal digits. */
const ALGORITHMS: Record<number, string> = {
  32: 'md5',
  40: 'sha1',
  56: 'sha224',
  64: 'sha256',
  96: 'sha384',
  128: 'sha512',
};

/** In characters: enough for a list of 100,000 files. */
const LONGEST = 16 * 1024 * 1024;

/** A digest alone or before a name, as `sha256sum` prints it, or after one, as BSD and OpenSSL do. */
const LINE =
  /^(?:(?<digest>[\da-f]{32,128})(?:\s+\*?(?<name>.+))?|[\w-]+ ?\((?<tagged>.+)\) ?= ?(?<last>[\da-f]{32,128}))$/i;

export interface Checksum {
  algorithm: string;
  digest: string;
}

/** What a checksum file says of the file with this name. One that is the file's `own` may call it by another. */
export async function checksumIn(text: TextStream, file: string, isOwn: boolean): Promise<Checksum> {
  await text.fill(LONGEST);
  const listed = text.buffer.split(/[\r\n]+/).flatMap((line) => {
    const { digest, name, tagged, last } = LINE.exec(line.trim())?.groups ?? {};
    const found = (digest ?? last ?? '').toLowerCase();
    const algorithm = ALGORITHMS[found.length];
    return algorithm ? [{ algorithm, digest: found, name: (name ?? tagged)?.replace(/^\.\//, '') }] : [];
  });
  const base = posix.basename(file);
  const checksum =
    listed.find(({ name }) => name === base) ??
    listed.find(({ name = base }) => posix.basename(name) === base) ??
    (isOwn && listed.length === 1 ? listed[0] : undefined);
  if (!checksum)
    throw new FatalError(`${text.name} has no MD5 or SHA digest for ${base}, as sha256sum would print one`);
  return checksum;
}
