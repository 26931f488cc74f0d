import { TextDecoder } from 'node:util';
import { type Duration, RefusedError } from 'millrace';
import { option } from 'millrace/kit';

/** The options that files of every format have. In a companion's name, `{name}` is the file's, and `{stem}` lacks its extension. */
export interface FileOptions {
  /** Default `utf-8`. A byte-order mark in a file that is read overrules it. */
  encoding?: string;
  /** The companion that has the file's MD5 or SHA digest, such as `{name}.sha256`. A source checks it, and a sink writes it. */
  checksum?: string;
  /** How to tell that a file is whole. `poll` waits for `stableFor: '5s'` by default, and `read` for nothing. */
  ready?: {
    /** A companion that appears when it is, such as `{name}.done`. A sink writes it. */
    marker?: string;
    stableFor?: Duration;
    /** How long `read` waits. Default `1h`. */
    timeout?: Duration;
  };
  /** The folders that `poll` moves files to, counted from the one that it watches. */
  moveTo?: { done?: string; failed?: string };
  /** Lets the sink replace a file that this instance didn't write. */
  overwrite?: boolean;
  /** Whether the sink compresses. By default it does if the name ends in `.gz`. */
  gzip?: boolean;
  /** Whether the sink writes a byte-order mark. By default it does for UTF-16 only. */
  bom?: boolean;
  /** When the sink starts a new file. The name needs `{n}`, or with `every` alone, `{time}`. */
  roll?: { size?: number | string; count?: number; every?: Duration };
  /** A field or a function that gives each row's `{key}` in the name. */
  // oxlint-disable-next-line typescript/no-explicit-any -- A channel doesn't know what will be written to it.
  splitBy?: string | ((row: any) => unknown);
  /** Where output for another machine waits until it is complete. Default `~/.millrace/staging`. */
  staging?: string;
}

/** The Encoding Standard reads these as windows-1252, but a file that is written in one must have only its characters. */
const SUBSETS = { 'us-ascii': /^(?:us-)?ascii$/i, 'iso-8859-1': /^(?:l(?:atin)?1|iso[-_]?8859-?1)$/i };

const encoding = option.define("an encoding such as 'utf-8', 'windows-1252' or 'utf-16le'", (value) => {
  try {
    const [subset] = Object.entries(SUBSETS).find(([, labels]) => labels.test(value as string)) ?? [];
    return subset ?? new TextDecoder(value as string).encoding;
  } catch {
    return undefined;
  }
});

const companion = option.define("a name with no folder, such as '{name}.done' or '{stem}.sha256'", (value) =>
  typeof value === 'string' && /^(?!\{name\}$|\.+$)(?:[^/\\{}]|\{name\}|\{stem\})+$/.test(value) ? value : undefined,
);

const size = option.define("a size such as '500kB', '100MB' or '1GiB', or a number of bytes", (value) => {
  const [, amount, prefix = '', binary] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/i.exec(String(value)) ?? [];
  const power = prefix === '' ? 0 : 'kmgt'.indexOf(prefix.toLowerCase()) + 1;
  // As floats, 4.35kB would be a little less than 4,350.
  const bytes = Math.floor(Number((Number(amount) * (binary ? 1024 : 1000) ** power).toPrecision(15)));
  return bytes > 0 && Number.isSafeInteger(bytes) ? bytes : undefined;
});

const period = option.define('a duration of whole seconds', (value) => {
  const length = option.positiveDuration(value, 'roll.every');
  return length % 1000 === 0 ? length : undefined;
});

type Check<T> = (value: unknown, label: string) => T;

/** An object of options, which means nothing with none of these. */
function withSome<T extends object>(names: (keyof T & string)[], check: Check<T>): Check<T | undefined> {
  return option.optional((value, label): T => {
    const checked = check(value, label);
    if (names.some((name) => checked[name] !== undefined)) return checked;
    throw new RefusedError(`${label} needs ${names.join(' or ')}`);
  });
}

const { object, optional, withDefault } = option;

/** Each format spreads these in its own. */
export const fileOptions = {
  encoding: withDefault(encoding, 'utf-8'),
  checksum: optional(companion),
  ready: withSome(
    ['marker', 'stableFor'],
    object({
      marker: optional(companion),
      stableFor: optional(option.duration),
      timeout: withDefault(option.duration, '1h'),
    }),
  ),
  moveTo: withSome(['done', 'failed'], object({ done: optional(option.text), failed: optional(option.text) })),
  overwrite: withDefault(option.boolean, false),
  gzip: optional(option.boolean),
  bom: optional(option.boolean),
  roll: withSome(
    ['size', 'count', 'every'],
    object({ size: optional(size), count: optional(option.wholeNumber(1)), every: optional(period) }),
  ),
  splitBy: optional(
    option.define('the name of a field, or a function', (value) => {
      if (typeof value === 'function') return value as (row: unknown) => unknown;
      return typeof value === 'string' ? (row: unknown) => (row as Record<string, unknown> | null)?.[value] : undefined;
    }),
  ),
  staging: optional(option.text),
};

export type FileSettings = { [Name in keyof typeof fileOptions]: ReturnType<(typeof fileOptions)[Name]> };
