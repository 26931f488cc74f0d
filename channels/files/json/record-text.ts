import { RefusedError, show, toJson } from 'millrace';
import { cellText } from '../columns/cell-text.ts';
import { type FromColumn, isNumeric } from '../columns/columns.ts';
import { RowValues } from '../records/row-values.ts';
import { type JsonKind, stepsOf } from './values.ts';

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
export function valueText(value: unknown, column: FromColumn): string {
  if (column.nullable && (value === null || value === undefined)) return 'null';
  const text = cellText(value, column, undefined);
  return isNumeric(column) || column.type === 'boolean' ? text : JSON.stringify(text);
}

/** Gives the JSON of one type's records. */
export function recordText({ columns, isTagged }: JsonKind): (row: unknown) => string {
  if (!columns) return toJson;
  const { parts, order } = template(columns.map(stepsOf));
  const values = new RowValues(columns, isTagged);
  return (row) => {
    const cells = values.of(row);
    let text = parts[0]!;
    for (let at = 0; at < order.length; at++)
      text += valueText(cells[order[at]!], columns[order[at]!]!) + parts[at + 1]!;
    return text;
  };
}
