export * from './exports/holding.ts';
export * from './exports/limiting.ts';
export * from './exports/mapping.ts';
export * from './exports/operating.ts';
export * from './exports/ordering.ts';
export * from './exports/routing.ts';

// Writing flows
export { type BsonType, BsonValue } from './core/bson-value.ts';
export type { Duration } from './core/duration.ts';
export { env } from './core/env.ts';
export { FatalError, OutageError, RecordError } from './core/errors.ts';

// Running and inspecting jobs
export type { Clock } from './core/clock.ts';
export type { Counts } from './core/counts.ts';
export type { Store } from './core/store.ts';
export type { DeadLetter } from './engine/dead-letter.ts';
export type { Execution, Progress } from './jobs/execution.ts';
export { listResults, readResults, type ReadResultsOptions, type Result } from './jobs/read-results.ts';
export type { Outcome, Summary, Tally } from './jobs/summary.ts';
export { openResults, openStore, type ResultsPlace, type StoreOptions } from './store/open-store.ts';

// Writing channels
export { backoffDelay } from './core/backoff.ts';
export { currentCall, inChannel } from './core/call-scope.ts';
export type {
  BadRecord,
  ChannelContext,
  ColumnType,
  Page,
  Reader,
  Settled,
  Sink,
  SinkContext,
  Source,
  SourceChange,
  SourceContext,
  SourceState,
  StoredColumns,
  Writer,
} from './core/channel.ts';
export { abortable, sleep, systemClock } from './core/clock.ts';
export { decode, encode } from './core/codec.ts';
export { formatDuration } from './core/duration.ts';
export {
  codeOf,
  kindOf,
  messageOf,
  RefusedError,
  type RefusedRow,
  RowsRefusedError,
  RunningElsewhereError,
} from './core/errors.ts';
export { parseJson, toJson } from './core/json.ts';
export { option } from './core/options.ts';
export type { SourceKey } from './core/origin.ts';
export { PreciseDate } from './core/precise-date.ts';
export { isSecretName, keepSecret, keepSecretInUse, redact } from './core/secrets.ts';
export { show } from './core/show.ts';
export { type MongoAddress, mongoAddress } from './mongo/address.ts';
export { loadMongo, type MongoDriver } from './mongo/load.ts';
