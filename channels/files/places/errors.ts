import { FatalError } from 'millrace';

export class ChangedFileError extends FatalError {
  constructor(name: string) {
    super(
      `${name} changed while it was being read. Run again to resume. If it was still being written, the option ready waits for that to end`,
    );
  }
}

export async function* explained(
  blocks: AsyncIterable<Uint8Array>,
  explain: (error: unknown) => Error,
): AsyncGenerator<Uint8Array> {
  try {
    yield* blocks;
  } catch (error) {
    throw explain(error);
  }
}
