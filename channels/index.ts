export { amqp, type Broker } from './amqp/amqp.ts';
export type { AmqpOptions, AmqpQueueOptions, Envelope, ExchangeOptions, WorkersOptions } from './amqp/options.ts';
export type { Columns, ColumnSpec, NamedColumn, RowOf } from './files/columns/columns.ts';
export { csv, type CsvOptions } from './files/csv/csv.ts';
export type { FileChannel } from './files/file-channel.ts';
export type { FileOptions } from './files/file-options.ts';
export { type FixedColumn, fixedWidth, type FixedWidthOptions } from './files/fixed-width/fixed-width.ts';
export { json, type JsonOptions } from './files/json/json.ts';
export { jsonl, type JsonlOptions } from './files/json/jsonl.ts';
export type { Location, PlacedPath } from './files/places/location.ts';
export type { Bytes, Entry, FileEntry, Place, ResumePoint, Upload } from './files/places/place.ts';
export { s3, type S3Options } from './files/places/s3.ts';
export { sftp, type SftpOptions } from './files/places/sftp.ts';
export type { RecordOf, Total, WrittenOf } from './files/records/options.ts';
export type { XmlObject } from './files/xml/values.ts';
export { xml, type XmlOptions } from './files/xml/xml.ts';
export { type Api, api, type ApiOptions, type RequestOptions } from './http/api.ts';
export type { Auth } from './http/auth/auth.ts';
export type { OAuth2Options } from './http/auth/oauth2.ts';
export type { Secret } from './http/auth/secret.ts';
export type { CacheOptions } from './http/cache.ts';
export type { IncrementalOptions, PagesOptions } from './http/pages/options.ts';
export type { Paginate } from './http/pages/paginate.ts';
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
export type { Delivery } from './webhook/delivery.ts';
export type { Signature } from './webhook/signatures.ts';
export { webhook, type WebhookOptions } from './webhook/webhook.ts';
