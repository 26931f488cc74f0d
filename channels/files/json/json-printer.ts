import { RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import type { FromColumn } from '../columns/columns.ts';
import type { OpenPrinter } from '../records/record-writer.ts';
import { RowValues } from '../records/row-values.ts';
import type { Schema } from '../records/schema.ts';
import type { Row } from '../records/total.ts';
import { recordPrinter, template, writeValue } from './record-text.ts';
import { type JsonKind, stepsOf } from './values.ts';

/** The header's fields stand before the array, and the trailer's after it. Its state is whether the array has items. */
export function jsonPrinter({ plain, header, trailer }: Schema<FromColumn>, path: string[]): OpenPrinter<boolean> {
  return (out, known) => {
    if (path.includes('*')) throw new RefusedError(`json() can't write to the path ${show(path.join('.'))}`);
    const [before, after] = [header?.columns ?? [], trailer?.columns ?? []];
    const { parts, order } =
      path.length === 0
        ? { parts: ['', ''], order: [0] }
        : template([...before.map(stepsOf), path, ...after.map(stepsOf)]);
    const arrayAt = order.indexOf(before.length);
    if (order.some((index, at) => index < before.length !== at < arrayAt))
      throw new RefusedError(
        "json() can't write fields of both the header and the trailer in one object beside the array",
      );

    /** The values in the slots from `first` up to `last`, each with the text that follows it. */
    function writeFields(kind: JsonKind | undefined, row: Row | undefined, first: number, last: number): void {
      const values = kind ? new RowValues(kind.columns!, false).of(row) : [];
      for (let slot = first; slot < last; slot++) {
        const own = kind === header ? order[slot]! : order[slot]! - before.length - 1;
        writeValue(out, values[own], kind!.columns![own]!);
        out.text(parts[slot + 1]!);
      }
    }

    const printRecord = recordPrinter(out, plain!);
    let hasItems = known ?? false;
    return {
      open(row) {
        out.text(parts[0]!);
        writeFields(header, row, 0, arrayAt);
        out.text('[');
      },
      print(_kind, row) {
        out.text(hasItems ? ',\n ' : '\n ');
        printRecord(row);
        hasItems = true;
      },
      close(row) {
        out.text(`\n]${parts[arrayAt + 1]}`);
        writeFields(trailer, row, arrayAt + 1, order.length);
        out.text('\n');
      },
      get state() {
        return hasItems;
      },
    };
  };
}
