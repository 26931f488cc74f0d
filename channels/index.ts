export * from './files/formats.ts';
export * from './files/places.ts';
export * from './http/index.ts';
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
