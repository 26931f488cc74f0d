import { FatalError } from 'millrace';
import { show } from 'millrace/kit';
import { simplify } from '../columns/columns.ts';
import { endOfLine, startLines } from '../records/line-scanner.ts';
import type { LineTypes } from '../records/line-types.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type CsvKind, type Layout, widthOf } from './row-maker.ts';
import { type Dialect, isBlank, Tokenizer } from './tokenizer.ts';

export interface LayoutHints {
  hasNames: boolean;
  delimiter: string | undefined;
  skipLines: number;
  types: LineTypes<CsvKind>;
  plain: CsvKind | undefined;
}

const DELIMITERS = [',', ';', '\t', '|'];

/** The header must be among this many rows, and the delimiter is judged by them. */
const SAMPLE_ROWS = 50;

const MAX_COLUMNS = 100_000;

/** A quoted cell, or as much of one as there is. */
const QUOTED = /(?<![^,;\t|" \r\n])"[^"]*"?/g;

interface SampleRow {
  cells: string[];
  raw: string;
  kind: CsvKind | undefined;
  line: number;
  /** Where the row after it starts. */
  next: number;
  nextLine: number;
}

interface Sample extends Dialect {
  /** The rows that aren't blank, and of those the ones of the type that has no prefix or pattern. */
  rows: SampleRow[];
  filled: SampleRow[];
  /** The line at which it stops. */
  endLine: number;
}

interface Choice {
  sample: Sample;
  width: number;
  header?: SampleRow;
}

/** Finds the delimiter, the line break and the header, and consumes all that stands before the first record. */
export async function findLayout(text: TextStream, given: LayoutHints): Promise<Layout> {
  const newline = await startLines(text, given.skipLines, QUOTED);
  const named = await takeSeparatorLine(text);
  const hints = named && !given.delimiter ? { ...given, delimiter: named } : given;
  const declared = hints.plain?.columns?.map(({ name, from }) => from ?? name);
  for (; ; await text.more()) {
    const lines = text.wholeLines(newline);
    const samples = (
      hints.delimiter ? [hints.delimiter] : candidatesFor(lines, hints.hasNames ? declared : undefined)
    ).map((delimiter) => sampleOf(lines, text.line, { delimiter, newline }, hints));
    const tooWide = samples.flatMap(({ rows }) => rows).find(({ cells }) => cells.length > MAX_COLUMNS);
    if (tooWide) throw new FatalError(`${text.name} line ${tooWide.line} has more than ${MAX_COLUMNS} columns`);
    const isAll =
      text.isAtEnd || text.buffer.length > MAX_RECORD || samples.some(({ rows }) => rows.length >= SAMPLE_ROWS);
    if (text.isAtEnd && lines.trim() === '') {
      if (hints.hasNames && declared) throw new FatalError(`${text.name} is empty: it lacks even its header`);
      return { delimiter: ',', newline, names: undefined, width: 0 };
    }

    let choice: Choice | undefined;
    if (hints.hasNames && declared) choice = byNames(samples, declared, isAll, text.name);
    else if (!hints.hasNames && !hints.types.only) choice = isAll ? byTypes(samples, hints.plain) : undefined;
    else choice = byWidth(samples, hints.hasNames, declared, isAll, text.name);
    if (!choice) continue;
    const { sample, width, header } = choice;
    if (header) {
      refuseDoubtfulTitle(choice, header, !declared && !hints.delimiter, text.name);
      text.consume(header.next, header.nextLine - text.line);
    }
    return { delimiter: sample.delimiter, newline, width, names: header?.cells.map((name) => name.trim()) };
  }
}

/** A header that has several names must have a delimiter between them. */
function candidatesFor(lines: string, names: string[] | undefined): string[] {
  const present = names && names.length > 1 ? DELIMITERS.filter((delimiter) => lines.includes(delimiter)) : [];
  return present.length > 0 ? present : DELIMITERS;
}

/** Excel's way to name the delimiter: a first line such as `sep=;`. */
async function takeSeparatorLine(text: TextStream): Promise<string | undefined> {
  await text.fill('sep=;\r\n'.length);
  const [line, delimiter] = /^sep=([^"\r\n])(?:\r\n?|\n)/.exec(text.buffer) ?? [];
  if (line) text.consume(line.length, 1);
  return delimiter;
}

/** What stands above the header is passed over, so it must be plain that it is neither a record nor the real header. */
function refuseDoubtfulTitle({ sample, width }: Choice, header: SampleRow, isGuessed: boolean, file: string): void {
  for (const { line, nextLine, cells, raw } of sample.filled.filter((row) => row.line < header.line)) {
    if (width > 1 && cells.length === width && cells.every((cell) => cell.trim() !== '')) {
      throw new FatalError(
        `${file} line ${line} looks like a record, but stands above the header on line ${header.line}: ${show(raw)}. Move it below the header, or pass over it with skipLines`,
      );
    }
    if (isGuessed && nextLine === header.line && cells.length === 1 && !/\s/.test(cells[0]!)) {
      throw new FatalError(
        `${file} line ${line} may be a title, or the header of a single column: ${show(raw)}. Settle it with the option columns or delimiter`,
      );
    }
  }
}

/** It stops before a row that is malformed, or whose quote is still open. */
function sampleOf(lines: string, firstLine: number, dialect: Dialect, { types, plain }: LayoutHints): Sample {
  const tokenizer = new Tokenizer(dialect, true);
  const rows: SampleRow[] = [];
  let line = firstLine;
  for (let start = 0; start < lines.length && rows.length < SAMPLE_ROWS;) {
    const next = lines.indexOf(dialect.newline, start) + 1;
    const isIgnored = types.isIgnored(lines, start, endOfLine(lines, start, next));
    const row = isIgnored ? { cells: [], end: start, next, lineCount: 1 } : tokenizer.rowAt(lines, start);
    if (typeof row === 'string') break;
    const { cells } = row;
    const raw = lines.slice(start, row.end);
    const nextLine = line + row.lineCount;
    // The writer spells a record of empty cells so.
    if (!isBlank(cells) || raw.replaceAll(dialect.delimiter, '') === '""')
      rows.push({ cells, raw, kind: types.of(raw, cells[0]), line, next: row.next, nextLine });
    start = row.next;
    line = nextLine;
  }
  return { rows, filled: rows.filter(({ kind }) => kind === plain), endLine: line, ...dialect };
}

function noHeader([sample]: Sample[], file: string): FatalError {
  return new FatalError(
    `${file} line ${sample!.endLine}: the header is missing, or has a quote that is misplaced or never closed`,
  );
}

/** The header is the first row that has every declared name. What stands above it is a title. */
function byNames(samples: Sample[], declared: string[], isAll: boolean, file: string): Choice | undefined {
  const wanted = declared.map(simplify);
  const rows = samples
    .flatMap((sample) => sample.rows.map((header) => ({ sample, header, width: header.cells.length })))
    .sort((a, b) => a.header.line - b.header.line || b.width - a.width);
  let best: (Required<Choice> & { missing: string[] }) | undefined;
  for (const row of rows) {
    const names = new Set(row.header.cells.map(simplify));
    const missing = declared.filter((_, at) => !names.has(wanted[at]!));
    if (missing.length === 0) return row;
    if (!best || missing.length < best.missing.length) best = { ...row, missing };
  }
  if (!isAll) return undefined;
  if (!best) throw noHeader(samples, file);
  const advice = best.missing.length === declared.length ? '. If the file has no header, set header: false' : '';
  throw new FatalError(
    `${file} line ${best.header.line}: the header has no column ${best.missing.map(show).join(', ')}. It has ${show(best.header.cells)}${advice}`,
  );
}

/** The delimiter is the one under which most rows are of a type, and have its fields. */
function byTypes(samples: Sample[], plain: CsvKind | undefined): Choice {
  const score = ({ rows }: Sample): number =>
    rows.filter(({ kind, cells }) => kind?.columns && cells.length >= widthOf(kind)).length;
  const sample = samples.toSorted((a, b) => score(b) - score(a) || usualWidth(b) - usualWidth(a))[0]!;
  return { sample, width: plain?.columns ? widthOf(plain) : usualWidth(sample) };
}

/** The delimiter is the one under which most rows have the same number of fields. */
function byWidth(
  samples: Sample[],
  hasNames: boolean,
  declared: string[] | undefined,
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
  if (!hasNames) return best;
  const { filled } = best.sample;
  const first = filled.find((row, at) => !isTitle(row, filled[at + 1], best.width)) ?? filled[0];
  if (!first) throw noHeader(samples, file);
  return { sample: best.sample, header: first, width: first.cells.length };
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
function isTitle(row: SampleRow, next: SampleRow | undefined, width: number): boolean {
  return next !== undefined && isBlank(row.cells.slice(1)) && (width > 2 || (width === 2 && next.line > row.nextLine));
}
