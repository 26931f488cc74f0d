export type { Columns, ColumnSpec, RowOf } from './files/csv/columns.ts';
export { csv, type CsvOptions } from './files/csv/csv.ts';
export { jsonl, type JsonlOptions } from './files/jsonl.ts';
export { type Api, api, type ApiOptions, type RequestOptions } from './http/api.ts';
export { HttpError } from './http/status.ts';
export { sql, type SqlDatabase, type TableOptions } from './sql/sql.ts';
