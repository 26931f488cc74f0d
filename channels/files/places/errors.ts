import { codeOf, FatalError, RefusedError } from 'millrace';

export class ChangedFileError extends FatalError {
  constructor(name: string) {
    super(
      `${name} changed while it was being read. Run again to resume. If it was still being written, the option ready waits for that to end`,
    );
  }
}

/** Loads an optional peer dependency. */
export async function loadDriver<T>(label: string, driver: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (!codeOf(error)?.endsWith('MODULE_NOT_FOUND')) throw error;
    throw new RefusedError(`${label} needs its driver. Install it with: npm install ${driver}`);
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
