export type { Columns, ColumnSpec, NamedColumn, RowOf } from './columns/columns.ts';
export { csv, type CsvOptions } from './csv/csv.ts';
export { type FixedColumn, fixedWidth, type FixedWidthOptions } from './fixed-width/fixed-width.ts';
export { json, type JsonOptions } from './json/json.ts';
export { jsonl, type JsonlOptions } from './json/jsonl.ts';
export type { RecordOf, Total } from './records/options.ts';
export type { XmlObject } from './xml/values.ts';
export { xml, type XmlOptions } from './xml/xml.ts';
