import { decode, encode, isPlainObject, whyUnstorable } from './codec.ts';
import { FatalError, InterruptedError, OutageError, RecordError, RefusedError } from './errors.ts';
import { keepable } from './fault.ts';
import { redact } from './secrets.ts';

const MAX_CAUSES = 8;

export type ErrorClass = { name: string; prototype: Error };

const KNOWN: readonly ErrorClass[] = [
  RecordError,
  OutageError,
  FatalError,
  RefusedError,
  InterruptedError,
  TypeError,
  RangeError,
  SyntaxError,
  ReferenceError,
  URIError,
  EvalError,
];

/** What was thrown, as plain data. */
export interface PackedError {
  /** The names of its class and of those that that extends. None if it is no error. */
  classes: string[];
  /** Encoded: an error's fields, or else what was thrown. */
  content: string;
  cause?: PackedError;
}

export function packError(error: unknown, depth: number = 0): PackedError {
  if (!(error instanceof Error)) return { classes: [], content: encode(keepable(error)) };
  const classes: string[] = [];
  for (let type: unknown = Object.getPrototypeOf(error); type; type = Object.getPrototypeOf(type))
    classes.push(type.constructor.name);
  const { name, message, stack, cause } = error;
  const own = Object.entries(error).filter(([field, value]) => field !== 'cause' && !whyUnstorable(value));
  return {
    classes,
    content: encode({ ...Object.fromEntries(own), name, message, stack }),
    ...(cause !== undefined && depth < MAX_CAUSES && { cause: packError(cause, depth + 1) }),
  };
}

/** For an error that leaves this thread, since its receiver may not know the secrets that were read here. */
export function maskError({ classes, content, cause }: PackedError): PackedError {
  // A secret may be a word such as `name` or `date`, so the error's own field names and the codec's tags are spared.
  const thrown = decode(content);
  const fields = classes.length > 0 && Object.entries(thrown as object).map(([name, field]) => [name, masked(field)]);
  const text = encode(fields ? Object.fromEntries(fields) : masked(thrown));
  return { classes, content: text, ...(cause && { cause: maskError(cause) }) };
}

function masked<T>(value: T): T {
  if (typeof value === 'string') return redact(value) as T;
  if (Array.isArray(value)) return value.map(masked) as T;
  if (value instanceof Map) return new Map(masked([...value])) as T;
  if (value instanceof Set) return new Set(masked([...value])) as T;
  return isPlainObject(value) ? (Object.fromEntries(masked(Object.entries(value))) as T) : value;
}

/** The error gets the nearest of its classes that is built in, Millrace's, or among `classes`. No constructor is run. */
export function unpackError({ classes: names, content, cause }: PackedError, classes: readonly ErrorClass[]): unknown {
  if (names.length === 0) return decode(content);
  const known = [...classes, ...KNOWN];
  const type = names.map((name) => known.find((found) => found.name === name)).find(Boolean) ?? Error;
  const { name, message, stack, ...fields } = decode(content) as Error;
  const error = Object.assign(new Error(message, cause && { cause: unpackError(cause, classes) }), fields, {
    name,
    stack,
  });
  return Object.setPrototypeOf(error, type.prototype);
}
