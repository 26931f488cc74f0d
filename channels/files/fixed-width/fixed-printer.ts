import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { type ByteWriter, stopsAt } from '../../byte-writer.ts';
import { refuseHalfPairs } from '../../half-pairs.ts';
import { cellText } from '../columns/cell-text.ts';
import { isNumeric } from '../columns/columns.ts';
import type { DecimalMark } from '../columns/numbers.ts';
import { linePrinter, type LineTypes } from '../records/line-types.ts';
import type { OpenPrinter } from '../records/record-writer.ts';
import { RowValues } from '../records/row-values.ts';
import type { Schema } from '../records/schema.ts';
import { type Field, lengthOf, type LineLayout } from './fields.ts';

export interface FixedWriting {
  layouts: LineLayout[];
  types: LineTypes;
  newline: string;
  decimalMark: DecimalMark | undefined;
}

const SPACE = 32;
const MINUS = 45;
const ZERO = 48;

const LINE_BREAKS = stopsAt('\r\n');

export function fixedPrinter(schema: Schema, writing: FixedWriting): OpenPrinter<null> {
  const lines = schema.kinds.map(({ index, columns, isTagged }) => {
    const layout = writing.layouts[index]!;
    return {
      ...layout,
      start: lengthOf(layout.prefix),
      values: new RowValues(columns!, isTagged),
      order: layout.fields
        .map((field, at) => ({ at, field, takesDigits: canTakeDigits(field) }))
        .toSorted((a, b) => a.field.start - b.field.start),
    };
  });

  return (out) =>
    linePrinter(out, schema, writing, (kind, row) => {
      const { prefix, least, start, values, order } = lines[kind.index]!;
      const cells = values.of(row);
      let isBlank = prefix === '';
      let position = start;
      if (!isBlank) out.text(prefix);
      for (let next = 0; next < order.length; next++) {
        const { at, field, takesDigits } = order[next]!;
        const value = cells[at];
        if (field.start > position) out.repeat(SPACE, field.start - position);
        position = field.end;
        if (takesDigits && typeof value === 'number' && writeDigits(out, value, field)) {
          isBlank = false;
          continue;
        }
        const text = textOf(value, field, writing.decimalMark);
        writeField(out, text, field);
        isBlank &&= text.trim() === '';
      }
      if (least > position) out.repeat(SPACE, least - position);
      if (isBlank) throw new RecordError('all its fields are empty, so it would be read as an empty line');
    });
}

/** Whether a whole number stands in the field as its digits alone, so that it need not be made into text. */
function canTakeDigits({ column, end, isRight }: Field): boolean {
  return isNumeric(column) && !column.scale && isRight && end !== Infinity;
}

function writeDigits(out: ByteWriter, number: number, { start, end, isZeroPadded }: Field): boolean {
  return out.paddedDigits(number, end - start, isZeroPadded ? ZERO : SPACE);
}

function textOf(value: unknown, { column, start, end }: Field, mark: DecimalMark | undefined): string {
  const text = cellText(value, column, mark);
  if (column.type === 'boolean' && end - start < 'false'.length && text !== '') return value ? 'Y' : 'N';
  return text;
}

function writeField(out: ByteWriter, text: string, { column, start, end, isRight, isZeroPadded }: Field): void {
  const width = end - start;
  const mark = out.length;
  // Most text is short and has one unit for each character, which writing it finds out.
  const room = end === Infinity ? 0 : width - text.length;
  if (room >= 0 && !(isZeroPadded && text.charCodeAt(0) === MINUS)) {
    if (isRight) out.repeat(isZeroPadded && text !== '' ? ZERO : SPACE, room);
    if (out.plain(text, LINE_BREAKS)) return isRight ? undefined : out.repeat(SPACE, room);
    out.length = mark;
  }

  refuseHalfPairs(text, column.name);
  const length = lengthOf(text);
  if (/[\r\n]/.test(text))
    throw new RecordError(`${column.name} is ${show(text)}, but a field can't hold a line break`);
  if (length > width)
    throw new RecordError(
      `${column.name} is ${show(text)}, which has ${length} characters, but its field has ${width}`,
    );
  const padding = (isZeroPadded ? '0' : ' ').repeat(end === Infinity ? 0 : width - length);
  const sign = isZeroPadded && isNumeric(column) && text.startsWith('-') ? '-' : '';
  out.text(isRight ? sign + padding + text.slice(sign.length) : text + padding);
}
