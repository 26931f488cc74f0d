import { RefusedError } from 'millrace';
import { show, toJson } from 'millrace/kit';
import { type ByteWriter, stopsAt } from '../../byte-writer.ts';
import { cellText } from '../columns/cell-text.ts';
import type { FromColumn } from '../columns/columns.ts';
import { RowValues } from '../records/row-values.ts';
import { type JsonKind, stepsOf } from './values.ts';

const QUOTE = 34;

const ESCAPED = stopsAt(`"\\${String.fromCharCode(...Array(32).keys())}`);

type Tree = Map<string, Tree | number>;

/** The text of an object with a value at each path. Those stand between its parts, in the `order` of their indexes. */
export function template(paths: string[][]): { parts: string[]; order: number[] } {
  const root: Tree = new Map();
  for (const [index, steps] of paths.entries()) {
    let node: Tree | number | undefined = root;
    for (const step of steps.slice(0, -1)) {
      if (node instanceof Map) node = node.get(step) ?? node.set(step, new Map()).get(step);
    }
    if (!(node instanceof Map) || node.has(steps.at(-1)!))
      throw new RefusedError(`two values would be written at or within ${show(steps.join('.'))}`);
    node.set(steps.at(-1)!, index);
  }

  const parts = [''];
  const order: number[] = [];
  const append = (text: string): string => (parts[parts.length - 1] += text);
  function add(tree: Tree): void {
    append('{');
    for (const [at, [key, child]] of [...tree].entries()) {
      append(`${at > 0 ? ',' : ''}${JSON.stringify(key)}:`);
      if (typeof child !== 'number') {
        add(child);
      } else {
        order.push(child);
        parts.push('');
      }
    }
    append('}');
  }
  add(root);
  return { parts, order };
}

/** A decimal is a number with all its digits. */
export function writeValue(out: ByteWriter, value: unknown, column: FromColumn): void {
  if (column.nullable && (value === null || value === undefined)) return out.text('null');
  if (column.type === 'integer' && typeof value === 'number' && out.digits(value)) return;
  const text = cellText(value, column, undefined);
  if (column.type !== 'text' && column.type !== 'date') return out.text(text);
  const start = out.length;
  out.byte(QUOTE);
  if (out.plain(text, ESCAPED)) return out.byte(QUOTE);
  out.length = start;
  out.text(JSON.stringify(text));
}

/** Writes the JSON of one type's records. */
export function recordPrinter(out: ByteWriter, { columns, isTagged }: JsonKind): (row: unknown) => void {
  if (!columns) return (row) => out.text(toJson(row));
  const { parts, order } = template(columns.map(stepsOf));
  const encoded = parts.map((part) => Buffer.from(part));
  const values = new RowValues(columns, isTagged);
  return (row) => {
    const cells = values.of(row);
    out.bytes(encoded[0]!);
    for (let at = 0; at < order.length; at++) {
      writeValue(out, cells[order[at]!], columns[order[at]!]!);
      out.bytes(encoded[at + 1]!);
    }
  };
}
