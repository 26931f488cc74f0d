import { RefusedError } from 'millrace';
import { FileCells } from '../columns/file-cells.ts';
import { type FileChannel, fileChannel, type Location } from '../file-channel.ts';
import type { TextStream } from '../text-stream.ts';
import { Audit } from './audit.ts';
import { refuseOtherFormats } from './other-formats.ts';
import { type Learned, ScanningReader } from './record-reader.ts';
import { type OpenPrinter, recordWriter, type Written } from './record-writer.ts';
import type { Found, OpenScanner } from './scanner.ts';
import type { FormatSettings, Schema } from './schema.ts';

export interface RecordFormat<F extends Found, Scanned, Printed> {
  /** The function that the user called, such as `csv()`. */
  label: string;
  schema: Schema;
  /** If its scanner finds other records than its printer is given. */
  readSchema?: Schema;
  openScanner: OpenScanner<F, Scanned>;
  openPrinter: OpenPrinter<Printed>;
  /** Whether a file with no header or trailer is only its records. */
  isBare?: boolean;
}

/** Gives a format, which only finds and prints records, all that formats share. */
export function recordChannel<T, F extends Found, Scanned, Printed>(
  location: Location,
  settings: FormatSettings,
  format: RecordFormat<F, Scanned, Printed>,
): FileChannel<T> {
  const { label, schema, readSchema = schema } = format;
  const { checkTotals } = settings;
  const canVerify = readSchema.kinds.some(({ role, totals }) => role === 'trailer' || totals.length > 0);

  async function open(
    text: TextStream,
    learned: Learned<Scanned> | undefined,
    { showsKeys, checksTotals }: { showsKeys: boolean; checksTotals: boolean },
  ): Promise<ScanningReader<T, F, Scanned>> {
    const cells = new FileCells(settings, learned?.conventions);
    const scanner = await format.openScanner(text, cells, learned?.scanner);
    const audit = Audit.isNeeded(readSchema)
      ? new Audit(readSchema, checksTotals, text.name, learned?.audit)
      : undefined;
    return new ScanningReader({ text, schema: readSchema, scanner, cells, audit, showsKeys }, learned);
  }

  async function verify(text: TextStream): Promise<void> {
    const reader = await open(text, undefined, { showsKeys: false, checksTotals: true });
    while (await reader.next(Infinity));
  }

  async function survey(text: TextStream): Promise<ScanningReader<T, F, Scanned>> {
    const checksTotals = checkTotals !== 'never';
    const reader = await open(text, undefined, { showsKeys: false, checksTotals });
    if (!reader.canSkip)
      throw new RefusedError(
        `${text.name} can't be cut into ranges, as the records of ${label} don't go by lines. Use partitions: { hash }, or several files`,
      );
    await reader.learn();
    return reader;
  }

  async function reparse(raw: unknown, hint: unknown): Promise<T> {
    const { scanner: state, conventions } = hint as Pick<Learned<Scanned>, 'scanner' | 'conventions'>;
    const { readOneRecord } = await import('../read/reparse.ts');
    return readOneRecord(String(raw), async (text) => {
      const cells = new FileCells(settings, conventions);
      const scanner = await format.openScanner(text, cells, state);
      const parts = { text, schema: readSchema, scanner, cells, audit: undefined, showsKeys: false };
      return new ScanningReader<T, F, Scanned>(parts, undefined);
    });
  }

  const write = recordWriter<T, Printed>(schema, format.openPrinter);
  const columns = schema.plain?.columns;
  return Object.assign(
    fileChannel<T, Learned<Scanned>, Written<Printed>>(location, label, settings, {
      read: (text, learned, { showsKeys }) =>
        open(text, learned, { showsKeys, checksTotals: checkTotals === 'during' && !text.isNarrowed }),
      survey,
      verify: canVerify && checkTotals === 'before' ? verify : undefined,
      checkStart: (start, name) => refuseOtherFormats(start, name, label),
      write: format.isBare && !schema.header && !schema.trailer ? { rows: write.rows } : write,
    }),
    { reparse, columns: columns && Object.fromEntries(columns.map(({ name, type }) => [name, type])) },
  );
}
