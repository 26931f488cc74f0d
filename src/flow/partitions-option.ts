import { type Key, keyOption, type KeyValue } from '../components/key-rule.ts';
import { RefusedError } from '../core/errors.ts';
import { option, type Option } from '../core/options.ts';
import { MAX_PARTITIONS, type Partitioning } from '../core/partition.ts';

/** With `true` or a count, the source is cut in its own way: a table by its key, a glob by files, a file by lines. */
export type Partitions<T> =
  | boolean
  | number
  | ({
      /** How many run at once. Default: as many as there are cores. */
      threads?: number;
      /** With `false`, partitions upsert side by side, and any of several rows with one key may win. */
      ordered?: boolean;
    } & (
      | { count?: number }
      | {
          count?: number;
          /** Ranges of this column or field, with about as many rows in each. */
          range: unknown extends T ? string : keyof T & string;
        }
      | {
          count?: number;
          /** Records with equal keys share a partition. */
          hash: Key<T>;
        }
      | {
          by: Key<T>;
          /** A partition for each value, or for each named list of them. One named `other` gets the rest. */
          values: readonly (string | number | boolean)[] | Record<string, readonly KeyValue[]>;
        }
    ));

const { optional } = option;

const countOption = option.define(`a whole number from 1 to ${MAX_PARTITIONS}`, (value) =>
  Number.isInteger(value) && (value as number) >= 1 && (value as number) <= MAX_PARTITIONS
    ? (value as number)
    : undefined,
);

const nameOption = option.define('text, a number, true or false', (value) =>
  ['string', 'number', 'boolean'].includes(typeof value) ? value : undefined,
);

const valuesOption: Option<Record<string, unknown[]>> = (value, label) =>
  Array.isArray(value)
    ? Object.fromEntries(
        option
          .listOf(nameOption)(value, label)
          .map((each) => [String(each), [each]]),
      )
    : option.recordOf(option.listOf((each) => each))(value, label);

const shape = option.object({
  count: optional(countOption),
  threads: optional(countOption),
  ordered: optional(option.boolean),
  range: optional(option.text),
  hash: optional(keyOption),
  by: optional(keyOption),
  values: optional(valuesOption),
});

export const partitionsOption: Option<Partitioning | undefined> = (value, label) => {
  if (value === undefined || value === false) return undefined;
  const given = value === true ? {} : typeof value === 'object' ? value : { count: countOption(value, label) };
  const { hash, by, ...settings } = shape(given, label);
  const { count, range, values } = settings;
  if ([range, hash, by].filter(Boolean).length > 1)
    throw new RefusedError(`${label} takes only one of range, hash and by`);
  if (!by !== !values)
    throw new RefusedError(`${label}: by and values go together. To spread any values of a key, use hash`);
  if (values && count) throw new RefusedError(`${label}: values gives the partitions, so it takes no count`);
  const key = hash ?? by;
  if (key?.parts.some(({ field }) => field.constructor.name === 'AsyncFunction'))
    throw new RefusedError(`${label}: the function of its key must not be async`);
  return { ...settings, key };
};
