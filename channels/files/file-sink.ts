import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { RefusedError, type Sink, type SinkContext } from 'millrace';
import type { CommittedFile } from './committed-file.ts';
import { GrowingFile } from './growing-file.ts';
import type { Place } from './place.ts';
import { StagedFile } from './staged-file.ts';

/** Turns rows into text. */
export interface TextFormat<T> {
  /** `fields` is what the last committed call returned, and is undefined for the first rows of the file. */
  format(rows: readonly T[], fields: string[] | undefined, context: SinkContext): { bytes: Buffer; fields?: string[] };
  /** The text of a file that got no rows. */
  empty?(context: SinkContext): string;
  end?(fields: string[], context: SinkContext): Buffer;
}

export interface FileReceipt {
  written: unknown;
  fields?: string[] | undefined;
}

/** A finite job's file appears when it is complete. A polling job's never is, so it grows with each commit. */
export function fileSink<T>(
  { path, identity, name }: Place,
  overwrite: boolean,
  format: TextFormat<T>,
): Sink<T, FileReceipt> {
  return {
    identity,
    async openWriter(context) {
      if (path === undefined) throw new RefusedError(`${name} is a URL, but only a path can be written to`);
      await mkdir(dirname(path), { recursive: true });
      const settings = { overwrite, emptyText: format.empty?.(context) ?? '' };
      const file: CommittedFile<unknown> = await (context.polling ? GrowingFile : StagedFile).open(
        path,
        settings,
        context,
        context.receipt?.written as never,
      );
      let fields = context.receipt?.fields;
      let hasRows = context.receipt !== undefined;
      const early = new WeakMap<T[], Buffer>();
      return {
        // Rows are formatted while the chunk before them is synced, and can then be let go of.
        expect(rows) {
          if (!hasRows) return;
          try {
            early.set(rows, format.format(rows, fields, context).bytes);
            rows.fill(undefined as T);
          } catch {
            // `commit` meets the same error.
          }
        },
        async commit(rows) {
          const bytes = early.get(rows);
          const formatted = bytes ? { bytes, fields } : format.format(rows, fields, context);
          return { written: await file.append(formatted.bytes), fields: formatted.fields };
        },
        committed(receipt) {
          ({ fields } = receipt);
          hasRows = true;
          return file.committed(receipt.written);
        },
        close: (complete) => file.close(complete, hasRows ? format.end?.(fields!, context) : undefined),
      };
    },
  };
}

export { formatEach } from './format.ts';
