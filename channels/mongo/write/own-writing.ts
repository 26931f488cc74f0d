import { type ChannelContext, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { AnyBulkWriteOperation, Document } from 'mongodb';
import { toBson } from '../driver.ts';
import type { ValueOptions, WriteOperation } from '../options.ts';
import { isDocument } from '../values.ts';
import { cuttingOf, type Write, type Writing } from './writing.ts';

const UPDATE = ['filter', 'update'];

/** The parts that each operation must have. */
const PARTS = new Map([
  ['insertOne', ['document']],
  ['updateOne', UPDATE],
  ['updateMany', UPDATE],
  ['replaceOne', ['filter', 'replacement']],
  ['deleteOne', ['filter']],
  ['deleteMany', ['filter']],
]);

/** The user's own operations. */
export function ownWriting<T>(
  operationsOf: (message: T) => WriteOperation | WriteOperation[],
  options: ValueOptions,
  log: ChannelContext['log'],
): Writing<T, Omit<Write, 'row'>[]> {
  const cutting = cuttingOf(options, log);
  return {
    prepare: (message) => [operationsOf(message)].flat().map((operation) => writeOf(operation, options, cutting)),
    writes: (rows) => rows.flatMap((writes, row) => writes.map((write) => ({ ...write, row }))),
  };
}

function writeOf(given: unknown, options: ValueOptions, cutting: ReturnType<typeof cuttingOf>): Omit<Write, 'row'> {
  const entries = isDocument(given) ? Object.entries(given) : [];
  const [kind = '', parts] = entries[0] ?? [];
  if (entries.length !== 1 || !isDocument(parts) || !PARTS.get(kind)?.every((name) => isPart(name, parts[name])))
    throw new RecordError(
      `an operation must be like { updateOne: { filter, update: { $set } } }, but it is ${show(given)}`,
    );
  if (parts.filter) toBson({ filter: parts.filter }, { ...options, refuseUndefined: true });
  if (parts.arrayFilters) toBson({ arrayFilters: parts.arrayFilters }, options);
  const converted = toBson(parts, cutting) as Document;
  return {
    operation: { [kind]: converted } as AnyBulkWriteOperation,
    document: (converted.document ?? converted.replacement ?? converted.update?.$set) as Document | undefined,
  };
}

/** The driver would refuse the whole batch for these, without saying which operation is wrong. */
function isPart(name: string, value: unknown): boolean {
  if (name === 'update') {
    const stages: unknown[] = [value].flat();
    return stages.length > 0 && stages.every((stage) => isDocument(stage) && hasOperator(stage));
  }
  return isDocument(value) && !(name === 'replacement' && hasOperator(value));
}

function hasOperator(document: Document): boolean {
  return (
    Object.keys(document)
      .find((name) => document[name] !== undefined)
      ?.startsWith('$') ?? false
  );
}
