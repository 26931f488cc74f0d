import type { ChannelContext, Reader, SourceContext } from 'millrace';
import { FilePages, type FilePosition } from './file-pages.ts';
import { type Input, InputFile } from './input-file.ts';

/** A file that has passed its checks, and its pages after a position. */
export async function openFile<T>(
  input: Input<T>,
  name: string,
  context: SourceContext,
  position: FilePosition | undefined,
): Promise<{ file: InputFile<T>; pages: FilePages<T> }> {
  const file = new InputFile(input, name, context);
  try {
    await file.check(context);
    return { file, pages: await FilePages.open(input, file, context, position) };
  } catch (error) {
    file.close();
    throw error;
  }
}

export function fingerprintOf(input: Input, name: string, context: ChannelContext): Promise<string> {
  const file = new InputFile(input, name, context);
  return file.fingerprint().finally(() => file.close());
}

/** Reads the one file that the site names. Its fingerprint is the digest of its text. */
export async function singleReader<T>(
  input: Input<T>,
  context: SourceContext,
  position: FilePosition | undefined,
): Promise<Reader<T, FilePosition>> {
  const { file, pages } = await openFile(input, input.site.rest, context, position);
  let fingerprint: string | undefined;
  return {
    async read(max) {
      const { page, isLast } = await pages.next(max);
      // Even an empty file gives one page, so that its fingerprint commits.
      if (isLast && page.position.digest === fingerprint) return 'end';
      fingerprint = page.position.digest;
      return { fingerprint, ...page };
    },
    close: () => file.close(),
  };
}
