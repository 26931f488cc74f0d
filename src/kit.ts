// `millrace/kit`: what the built-in channels are made with, beyond the contracts and errors that `millrace` has.

// Options and errors
export { formatDuration } from './core/duration.ts';
export { codeOf, kindOf, messageOf } from './core/errors.ts';
export { loadDriver } from './core/load-driver.ts';
export { option } from './core/options.ts';
export { show } from './core/show.ts';

// Values
export { decode, encode } from './core/codec.ts';
export { parseJson, toJson } from './core/json.ts';

// Secrets
export { basicAuth, basicAuthOf } from './core/basic-auth.ts';
export { isSecretName, keepSecretInUse, redact } from './core/secrets.ts';

// Waiting
export { backoffDelay } from './core/backoff.ts';
export { abortable, sleep } from './core/clock.ts';
export { follow } from './core/follow.ts';
export { steadyClock } from './throttle/steady-clock.ts';

// Calls to the outside
export { currentCall, inChannel } from './core/call-scope.ts';
export { openDispatcher } from './core/dispatcher.ts';
export { type CallDescription, traceCall, type TracedSpan } from './telemetry/tracing.ts';
export { Limiter, type Permit } from './throttle/limiter.ts';
export { type LimitOptions, limitOptions } from './throttle/rate.ts';

// Webhooks and remote workers
export type { Inbound, InboundRequest, InboundSource, Received } from './core/inbound.ts';
export type { ChunkDoer, ChunkLine, ChunkReplies, RemoteWorkers, Shift } from './core/remote.ts';

// Databases, as the stores reach them
export { type SqlServer, sqlServerAt } from './core/sql-server.ts';
export { type MongoAddress, mongoAddress } from './mongo/address.ts';
export { loadMongo } from './mongo/load.ts';
export { loadPostgres } from './postgres/load.ts';
export { SqliteLogSync } from './store/sql/log-sync.ts';
