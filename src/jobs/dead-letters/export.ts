import { toJson } from '../../core/json.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import type { DeadLetter } from '../../engine/dead-letter.ts';
import { failedParts } from './correct.ts';
import { type DeadLetterFilter, textOf } from './filter.ts';
import { listDeadLetters } from './list.ts';

export type ExportFormat = 'csv' | 'jsonl';

const COLUMNS = ['id', 'job', 'step', 'partition', 'failed_at', 'stage', 'part', 'place', 'error', 'reason', 'message'];

/** Without it, Excel takes UTF-8 for the machine's own code page. */
const BYTE_ORDER_MARK = '\uFEFF';

/** A formula, also behind space or in full-width signs. The mark itself gets another, so that one can always be dropped. */
const FORMULA = String.raw`\s*[=+\-@＝＋－＠]|['\t\r\n]`;

/** Digits, with no words but those of a number, a date or a time in English; or a truth value. */
const VALUE = String.raw`(?=[^]*\d)(?:\P{L}|(?<=\d)e|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\p{L}*(?!\p{L}))+$|\s*(?:true|false)\s*$`;

/** What a spreadsheet would not keep as text, and so gets an apostrophe in front. */
const NOT_TEXT = new RegExp(`^(?:${FORMULA}|${VALUE})`, 'iu');

const PIECE = 64 * 1024;

/** The letters that fit, as pieces of a file. A CSV has a row for each failed part of a group. */
export async function* exportDeadLetters(
  store: Store,
  filter: DeadLetterFilter = {},
  options: { format?: ExportFormat | undefined } = {},
): AsyncGenerator<string> {
  const { format } = option.object({ format: option.withDefault(option.oneOf('csv', 'jsonl'), 'csv') })(
    options,
    'the export',
  );
  const { default: papa } = await import('papaparse');
  const linesOf = (rows: string[][]): string => `${papa.unparse(rows, { escapeFormulae: NOT_TEXT, quotes: true })}\r\n`;
  let piece = format === 'csv' ? BYTE_ORDER_MARK + linesOf([COLUMNS]) : '';
  for await (const letter of listDeadLetters(store, filter)) {
    piece += format === 'csv' ? linesOf(rowsOf(letter)) : `${toJson(letter)}\n`;
    if (piece.length < PIECE) continue;
    yield piece;
    piece = '';
  }
  if (piece !== '') yield piece;
}

function rowsOf(letter: DeadLetter): string[][] {
  const { id, job, step = '', partition = '', failedAt, causes } = letter;
  return failedParts(letter).map(({ stage, place, error, message }, index) => [
    id,
    job,
    step,
    partition,
    failedAt.toISOString(),
    stage,
    causes ? `part ${index + 1}` : '',
    place,
    error.name,
    error.message,
    textOf(message),
  ]);
}
