import { MongoError, MongoNetworkError, MongoServerError, MongoSystemError } from 'mongodb';
import { FatalError, messageOf, OutageError, RefusedError } from '../core/errors.ts';
import { adviceOn } from './advice.ts';

/** The server's error codes that callers tell apart. */
export const CODES = {
  unauthorized: 13,
  namespaceExists: 48,
  maxTimeExpired: 50,
  writeConflict: 112,
  duplicateKey: 11000,
} as const;

const OUTAGE_CODES: ReadonlySet<unknown> = new Set(
  Object.values({
    HostUnreachable: 6,
    HostNotFound: 7,
    LockTimeout: 24,
    CursorNotFound: 43,
    LockBusy: 46,
    MaxTimeMSExpired: 50,
    WriteConcernFailed: 64,
    NetworkTimeout: 89,
    ShutdownInProgress: 91,
    WriteConflict: 112,
    FailedToSatisfyReadPreference: 133,
    ReadConcernMajorityNotAvailableYet: 134,
    CappedPositionLost: 136,
    QueryPlanKilled: 175,
    PrimarySteppedDown: 189,
    CursorKilled: 237,
    NoSuchTransaction: 251,
    ExceededTimeLimit: 262,
    TransactionExceededLifetimeLimitSeconds: 290,
    TemporarilyUnavailable: 365,
    SocketException: 9001,
    NotWritablePrimary: 10107,
    InterruptedAtShutdown: 11600,
    Interrupted: 11601,
    InterruptedDueToReplStateChange: 11602,
    NotPrimaryNoSecondaryOk: 13435,
    NotPrimaryOrSecondary: 13436,
  }),
);

const OUTAGE_LABELS = [
  'TransientTransactionError',
  'UnknownTransactionCommitResult',
  'RetryableWriteError',
  'ResumableChangeStreamError',
  'SystemOverloadedError',
];

const OUTAGE_NAMES = ['MongoStalePrimaryError', 'MongoServerClosedError', 'MongoWaitQueueTimeoutError'];

/** Only what is listed is blamed on a document, so that an unknown fault of the server makes no dead letters. */
const DOCUMENT_CODES: ReadonlySet<unknown> = new Set(
  Object.values({
    BadValue: 2,
    FailedToParse: 9,
    TypeMismatch: 14,
    Overflow: 15,
    PathNotViable: 28,
    ConflictingUpdateOperators: 40,
    DollarPrefixedFieldName: 52,
    InvalidIdField: 53,
    NotSingleValueField: 54,
    InvalidDBRef: 55,
    EmptyFieldName: 56,
    DottedFieldName: 57,
    ShardKeyNotFound: 61,
    ImmutableField: 66,
    DocumentValidationFailure: 121,
    CannotIndexParallelArrays: 171,
    CannotBuildIndexKeys: 201,
    BSONObjectTooLarge: 10334,
    DuplicateKey: 11000,
    pointOutOfBounds: 13027,
    pointWithOneNumber: 13068,
    ambiguousFieldInArray: 16746,
    badGeometry: 16755,
    arrayInHashedIndex: 16766,
    notAPoint: 16804,
    languageIsNotText: 17261,
    unknownLanguage: 17262,
    tooLargeAfterUpdate: 17419,
    tooLargeToUpsert: 17420,
  }),
);

/** The server's code for an error, such as 11000. */
export function serverCodeOf(error: unknown): number | undefined {
  return error instanceof MongoError && typeof error.code === 'number' ? error.code : undefined;
}

/** Whether the code of a write error says that the one document is at fault, and not the collection or the server. */
export function isDocumentFault(code: number | undefined): boolean {
  return DOCUMENT_CODES.has(code);
}

/** A driver's error as an outage or a fatal error that names the place. Any other error is returned as it is. */
export function classify(error: unknown, place: string): unknown {
  const message = `${place}: ${messageOf(error)}`;
  // The driver's URL parser has a class of its own by this name.
  if (error instanceof Error && error.name === 'MongoParseError')
    return new RefusedError(`${message}. Correct the URL, and escape any of : / ? @ % in its password`);
  // Looking up a `mongodb+srv` name fails with the system's own errors.
  if (!(error instanceof MongoError)) return isLookupFailure(error) ? new OutageError(message) : error;
  const advice = adviceOn(error, place);
  const advised = (text: string): string => (advice ? `${text.replace(/\.$/, '')}. ${advice}` : text);
  if (isOutage(error)) return new OutageError(advised(message), { cause: error });
  // The server quotes the whole command that it refused, documents included.
  return new FatalError(advised(message.replace(/(?<=to execute command \{ \w+: "[^"]*").*/s, ' }')), { cause: error });
}

function isOutage(error: MongoError): boolean {
  // A bulk write wraps whatever failed it, also a lost connection.
  if (error instanceof MongoServerError && error.errorResponse instanceof MongoError)
    return isOutage(error.errorResponse);
  return (
    error instanceof MongoNetworkError ||
    error instanceof MongoSystemError ||
    OUTAGE_CODES.has(error.code) ||
    OUTAGE_NAMES.includes(error.name) ||
    OUTAGE_LABELS.some((label) => error.hasErrorLabel(label))
  );
}

function isLookupFailure(error: unknown): boolean {
  return error instanceof Error && 'syscall' in error && String(error.syscall).startsWith('query');
}
