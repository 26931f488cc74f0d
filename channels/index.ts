export type { Columns, ColumnSpec, RowOf } from './files/csv/columns.ts';
export { csv, type CsvOptions } from './files/csv/csv.ts';
export { jsonl, type JsonlOptions } from './files/jsonl.ts';
export { type Api, api, type ApiOptions, type RequestOptions } from './http/api.ts';
export type { Auth } from './http/auth/auth.ts';
export type { OAuth2Options } from './http/auth/oauth2.ts';
export type { Secret } from './http/auth/secret.ts';
export type { CacheOptions } from './http/cache.ts';
export type { IncrementalOptions, PagesOptions, Paginate } from './http/pages/options.ts';
export type { JsonReply } from './http/requester.ts';
export type { HttpBatchOptions, HttpSinkOptions } from './http/sink.ts';
export { CredentialsError, HttpError } from './http/status.ts';
export { mongo, type MongoDatabase } from './mongo/mongo.ts';
export type {
  Change,
  ChangesOptions,
  CollectionOptions,
  ModifyOptions as MongoModifyOptions,
  MongoOptions,
  QueryOptions as MongoQueryOptions,
  WriteOperation,
} from './mongo/options.ts';
export type { ModifyOptions, QueryOptions, SqlOptions, TableOptions } from './sql/options.ts';
export { sql, type SqlDatabase } from './sql/sql.ts';
