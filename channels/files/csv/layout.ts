import { FatalError, show } from 'millrace';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type Dialect, isBlank, Rows } from './rows.ts';

export interface Layout extends Dialect {
  /** The header's cells, if there is one. */
  names: string[] | undefined;
  /** How many fields each row has. */
  width: number;
}

export interface LayoutHints {
  header: boolean;
  delimiter: string | undefined;
  /** The names of the declared columns. */
  declared: string[] | undefined;
}

const DELIMITERS = [',', ';', '\t', '|'];

/** The header must be among this many rows, and the delimiter is judged by them. */
const SAMPLE_ROWS = 50;

interface Sample extends Dialect {
  rows: Rows;
  /** The rows that aren't blank. */
  filled: { index: number; cells: string[] }[];
}

interface Choice {
  sample: Sample;
  width: number;
  /** The header's index among the sample's rows. */
  header?: number;
}

/** Finds the delimiter, the line break and the header, and consumes all that stands before the first record. */
export async function findLayout(text: TextStream, given: LayoutHints): Promise<Layout> {
  const named = await takeSeparatorLine(text);
  const hints = { ...given, delimiter: given.delimiter ?? named };
  for (; ; await text.more()) {
    if (text.buffer.slice(0, 200).includes('\0')) {
      throw new FatalError(
        `${text.name} line 1 holds NUL characters, so it is not plain text in this encoding. If it is UTF-16, set encoding: 'utf-16le'`,
      );
    }
    const newline = newlineOf(text);
    const lines = text.wholeLines(newline);
    const samples = (hints.delimiter ? [hints.delimiter] : DELIMITERS).map((delimiter) =>
      sampleOf(lines, { delimiter, newline }),
    );
    const isAll =
      text.isAtEnd || text.buffer.length > MAX_RECORD || samples.some(({ rows }) => rows.cells.length >= SAMPLE_ROWS);
    if (text.isAtEnd && lines.trim() === '') {
      if (hints.header && hints.declared) throw new FatalError(`${text.name} is empty: it lacks even its header`);
      return { delimiter: ',', newline, names: undefined, width: 0 };
    }

    const choice =
      hints.header && hints.declared
        ? byNames(samples, hints.declared, isAll, text.name)
        : byWidth(samples, hints, isAll, text.name);
    if (!choice) continue;
    const { sample, width, header } = choice;
    if (header !== undefined) {
      refuseDoubtfulTitle(choice, header, hints, text.name);
      const above = new Rows(lines, sample, header + 1);
      text.consume(above.text.length, above.lineCount);
    }
    return {
      delimiter: sample.delimiter,
      newline,
      width,
      names: header === undefined ? undefined : sample.rows.cells[header]!.map((name) => name.trim()),
    };
  }
}

/** Excel's way to name the delimiter: a first line such as `sep=;`. */
async function takeSeparatorLine(text: TextStream): Promise<string | undefined> {
  await text.fill('sep=;\r\n'.length);
  const [line, delimiter] = /^sep=([^"\r\n])(?:\r\n?|\n)/.exec(text.buffer) ?? [];
  if (line) text.consume(line.length, 1);
  return delimiter;
}

/** What stands above the header is passed over, so it must be plain that it is neither a record nor the real header. */
function refuseDoubtfulTitle({ sample, width }: Choice, header: number, hints: LayoutHints, file: string): void {
  const lineOf = (row: number): string => `line ${sample.rows.lineOf(row) + 1}`;
  for (const { index, cells } of sample.filled.filter((row) => row.index < header)) {
    const text = show(sample.rows.raw(index));
    if (width > 1 && cells.length === width && cells.every((cell) => cell.trim() !== '')) {
      throw new FatalError(
        `${file} ${lineOf(index)} looks like a record, but stands above the header on ${lineOf(header)}: ${text}. Move it below the header, or remove it`,
      );
    }
    if (!hints.declared && !hints.delimiter && index === header - 1 && cells.length === 1 && !/\s/.test(cells[0]!)) {
      throw new FatalError(
        `${file} ${lineOf(index)} may be a title, or the header of a single column: ${text}. Settle it with the option columns or delimiter`,
      );
    }
  }
}

/** Letter case, spaces and punctuation don't tell names apart: `Booked On` is `booked_on`. */
export function simplify(name: string): string {
  return (
    name
      .normalize('NFKC')
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N}\p{M}]/gu, '') || name.trim()
  );
}

function newlineOf({ buffer, isAtEnd }: TextStream): Dialect['newline'] {
  const unquoted = buffer.slice(0, 1 << 20).replaceAll(/"[^"]*"/g, '""');
  const at = unquoted.search(/[\r\n]/);
  const next = /[^\r]/.exec(unquoted.slice(at))?.[0];
  return unquoted[at] === '\r' && next !== '\n' && (next !== undefined || isAtEnd) ? '\r' : '\n';
}

function sampleOf(lines: string, dialect: Dialect): Sample {
  const rows = new Rows(lines, dialect, SAMPLE_ROWS);
  return {
    ...dialect,
    rows,
    filled: rows.cells.map((cells, index) => ({ index, cells })).filter(({ cells }) => !isBlank(cells)),
  };
}

/** The header is the first row that has every declared name. What stands above it is a title. */
function byNames(samples: Sample[], declared: string[], isAll: boolean, file: string): Choice | undefined {
  const candidates = samples.flatMap((sample) =>
    sample.filled.map(({ index, cells }) => {
      const names = new Set(cells.map(simplify));
      return {
        sample,
        header: index,
        width: cells.length,
        cells,
        missing: declared.filter((name) => !names.has(simplify(name))),
      };
    }),
  );
  const [best] = candidates.toSorted(
    (a, b) => a.missing.length - b.missing.length || a.header - b.header || b.width - a.width,
  );
  if (best?.missing.length === 0) return best;
  if (!isAll) return undefined;
  if (!best) throw new FatalError(`${file} line 1: the header has a quote that is misplaced or never closed`);
  const advice = best.missing.length === declared.length ? '. If the file has no header, set header: false' : '';
  throw new FatalError(
    `${file} line ${best.sample.rows.lineOf(best.header) + 1}: the header has no column ${best.missing.map(show).join(', ')}. It has ${show(best.cells)}${advice}`,
  );
}

/** The delimiter is the one under which most rows have the same number of fields. */
function byWidth(
  samples: Sample[],
  { header, declared }: LayoutHints,
  isAll: boolean,
  file: string,
): Choice | undefined {
  const fitFirstRow = samples.filter(({ filled }) => declared && filled[0]?.cells.length === declared.length);
  if (declared && (fitFirstRow.length === 1 || declared.length === 1))
    return { sample: fitFirstRow[0] ?? samples[0]!, width: declared.length };
  if (!isAll) return undefined;

  const scored = samples.map((sample) => {
    const width = declared
      ? declared.length + Number(endsRowsWithDelimiter(sample, declared.length))
      : usualWidth(sample);
    const fitting = sample.filled.filter(({ cells }) => cells.length === width);
    // A header's own delimiter outweighs one that only the records have, such as a decimal comma.
    const score = width === 1 ? 0 : fitting.length + (fitting[0] === sample.filled[0] ? 0.5 : 0);
    return { sample, width, score };
  });
  const [best, second] = scored.toSorted((a, b) => b.score - a.score || b.width - a.width) as [
    Choice & { score: number },
    (Choice & { score: number })?,
  ];
  if (best.score > 0 && best.score === second?.score && best.width === second.width) {
    throw new FatalError(
      `${file} line 1: its fields may be separated by ${show(best.sample.delimiter)} or by ${show(second.sample.delimiter)}. Settle it with the option delimiter`,
    );
  }
  if (!header) return best;
  const { filled } = best.sample;
  const first = filled.find((row, at) => !isTitle(row, filled[at + 1], best.width)) ?? filled[0];
  if (!first) throw new FatalError(`${file} line 1: the header has a quote that is misplaced or never closed`);
  return { sample: best.sample, header: first.index, width: first.cells.length };
}

function endsRowsWithDelimiter({ filled }: Sample, columns: number): boolean {
  return filled.length > 1 && filled.every(({ cells }) => cells.length === columns + 1 && cells.at(-1) === '');
}

function usualWidth({ filled }: Sample): number {
  const widths = filled.map(({ cells }) => cells.length);
  const frequency = (width: number): number => widths.filter((other) => other === width).length;
  return widths.toSorted((a, b) => frequency(b) - frequency(a) || b - a)[0] ?? 1;
}

/** One cell alone is a title above a wide table, or above an empty row. Above two columns it may as well be a header. */
function isTitle(row: Sample['filled'][number], next: Sample['filled'][number] | undefined, width: number): boolean {
  return (
    next !== undefined && isBlank(row.cells.slice(1)) && (width > 2 || (width === 2 && next.index > row.index + 1))
  );
}
