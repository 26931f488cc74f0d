import { RefusedError } from 'millrace';
import { option, show } from 'millrace/kit';
import { type Checked, type Column, isNumeric } from '../columns/columns.ts';
import type { Selector } from '../records/line-types.ts';
import { type Kind, titleOf } from '../records/schema.ts';
import { MAX_RECORD } from '../text-stream.ts';

const positionsOption = option.define('[first, last], counted from 1, or [first] for the rest of the line', (value) => {
  if (!Array.isArray(value) || value.length > 2 || !value.every(Number.isSafeInteger)) return undefined;
  const [first = 0, last = Infinity] = value as number[];
  return first >= 1 && last >= first ? { start: first - 1, end: last } : undefined;
});

export const placement = {
  at: option.optional(positionsOption),
  width: option.optional(option.wholeNumber(1)),
  align: option.optional(option.oneOf('left', 'right')),
  pad: option.withDefault(option.oneOf(' ', '0'), ' '),
};

export type FixedKind = Kind<Column & Checked<typeof placement>, Selector>;

export interface Field {
  column: Column;
  /** From 0. The end is infinite for the rest of the line. */
  start: number;
  end: number;
  isRight: boolean;
  isZeroPadded: boolean;
}

/** Where one type of record has its fields, in the order of their columns. */
export interface LineLayout {
  prefix: string;
  fields: Field[];
  /** The lengths that a line may have. They differ if its last field is the rest of the line. */
  least: number;
  most: number;
}

/** `length` is that of all lines, if it is declared. */
export function layoutOf(kind: FixedKind, length: number | undefined, label: string): LineLayout {
  const prefix = kind.selector.prefix ?? '';
  let next = lengthOf(prefix);
  const fields = kind.columns!.map((column): Field => {
    const { name, at, width, align, pad } = column;
    if ((at === undefined) === (width === undefined))
      throw new RefusedError(`${label}: the column ${show(name)} needs either at or width`);
    const isRight = (align ?? (isNumeric(column) || pad === '0' ? 'right' : 'left')) === 'right';
    if (pad === '0' && (!isRight || column.type === 'date' || column.type === 'boolean'))
      throw new RefusedError(`${label}: zeros would change the value of the column ${show(name)}`);
    const { start, end } = at ?? { start: next, end: next + width! };
    next = end;
    return { column, start, end, isRight, isZeroPadded: pad === '0' };
  });

  let [reached, before] = [lengthOf(prefix), 'the prefix'];
  for (const { column, start, end } of fields.toSorted((a, b) => a.start - b.start)) {
    if (start < reached || reached === Infinity)
      throw new RefusedError(`${label}: the column ${show(column.name)} overlaps ${before}`);
    [reached, before] = [end, `the column ${show(column.name)}`];
  }
  const open = fields.find(({ end }) => end === Infinity);
  const least = open?.start ?? reached;
  if (least > (length ?? MAX_RECORD))
    throw new RefusedError(
      `${label}: ${titleOf(kind)} takes ${least} characters, but a line has ${length ?? MAX_RECORD}`,
    );
  if (length === undefined) return { prefix, fields, least, most: fields.length === 0 ? Infinity : reached };
  if (open) open.end = length;
  return { prefix, fields, least: length, most: length };
}

/** A character outside the Basic Multilingual Plane, such as an emoji, takes two units of a string but one position. */
export const SURROGATE = /[\uD800-\uDFFF]/;

export function lengthOf(text: string): number {
  return SURROGATE.test(text) ? Array.from(text).length : text.length;
}
