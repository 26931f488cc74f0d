import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  title: string;
  /** Shown in place of the title. */
  head?: ComponentChildren;
  /** How it is aligned and wrapped, and where it goes on a phone. */
  kind?: 'name' | 'number' | 'short' | 'long' | 'tick' | 'timeline' | 'actions';
  cell: (row: Row) => ComponentChildren;
}

interface Props<Row> {
  rows: readonly Row[];
  keyOf: (row: Row) => string;
  columns: Column<Row>[];
}

export function Table<Row>({ rows, keyOf, columns }: Props<Row>): VNode {
  return (
    <table class="table">
      <thead>
        <tr>
          {columns.map(({ title, head, kind }) => (
            <th key={title} scope="col" class={kind}>
              {head ?? title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ title, kind, cell }) => (
              <td key={title} class={kind} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
