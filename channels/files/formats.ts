export type { Columns, ColumnSpec, RowOf } from './csv/columns.ts';
export { csv, type CsvOptions } from './csv/csv.ts';
export { jsonl, type JsonlOptions } from './jsonl.ts';
