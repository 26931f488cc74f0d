import { isDeepStrictEqual } from 'node:util';
import { RecordError, RefusedError } from '../core/errors.ts';
import { type Option, option } from '../core/options.ts';
import { show } from '../core/show.ts';
import { isBuiltIn, PREFIX } from './built-in.ts';
import { type Definition, Family, type Series } from './family.ts';

export interface MetricOptions<Label extends string> {
  /** What it measures. */
  help: string;
  labels?: readonly Label[];
  /** How many combinations of labels it may have. All further ones count as `other`. Default 100. */
  maxSeries?: number;
}

export interface HistogramOptions<Label extends string> extends MetricOptions<Label> {
  /** The upper bounds, in rising order. The default suits seconds, from 5 ms to 10 s. */
  buckets?: readonly number[];
}

type Labelled<Label extends string> = [Label] extends [never] ? [] : [labels: Record<Label, string | number | boolean>];

export interface Counter<Label extends string = never> {
  add(amount: number, ...labels: Labelled<Label>): void;
}

export interface Gauge<Label extends string = never> {
  set(value: number, ...labels: Labelled<Label>): void;
}

export interface Histogram<Label extends string = never> {
  observe(value: number, ...labels: Labelled<Label>): void;
}

/** What a thread has gathered since it last told. It is plain data. */
export type Samples = { definition: Definition; series: Series[] }[];

/** A name that is made from data would otherwise add metrics without end. */
const MAX_METRICS = 500;

const MOST_SERIES = 10_000;

const DEFAULT_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** Prometheus sets these itself. */
const RESERVED_LABELS = ['job', 'instance', 'le', 'quantile'];

const nameOption = option.define("a name in snake case, such as 'orders_placed'", (value) =>
  typeof value === 'string' && /^[a-z][a-z\d_]{0,99}$/.test(value) ? value : undefined,
);

const labelsOption: Option<string[]> = (value = [], label) => {
  const labels = option.listOf(nameOption)(value, label);
  const wrong = labels.find((name, at) => RESERVED_LABELS.includes(name) || labels.indexOf(name) !== at);
  if (wrong === undefined) return labels;
  const reason = RESERVED_LABELS.includes(wrong) ? ', which Prometheus sets itself' : ' twice';
  throw new RefusedError(`${label} must not have '${wrong}'${reason}`);
};

const metricOptions = {
  help: option.text,
  labels: labelsOption,
  maxSeries: option.withDefault(
    option.define(`a whole number from 1 to ${MOST_SERIES}`, (value) =>
      Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MOST_SERIES ? Number(value) : undefined,
    ),
    100,
  ),
};

const bucketsOption = option.withDefault(
  option.define('a list of 1 to 50 numbers in rising order', (value) => {
    const bounds = Array.isArray(value) && value.length > 0 && value.length <= 50 ? (value as number[]) : undefined;
    return bounds?.every((bound, at) => Number.isFinite(bound) && (at === 0 || bound > bounds[at - 1]!))
      ? [...bounds]
      : undefined;
  }),
  DEFAULT_BUCKETS,
);

const families = new Map<string, Family>();

/** Metrics of your own. Declaring one again gives the same metric, so it may be done in `build`. */
export const metric = {
  /** A sum that only grows. Its name gets the ending `_total`. */
  counter<const Label extends string = never>(name: string, options: MetricOptions<Label>): Counter<Label> {
    const family = declare('counter', name, options);
    return { add: (amount, ...[labels]) => family.add(labelsOf(family, labels), checked(family, amount, 0)) };
  },

  /** The last value that was set. */
  gauge<const Label extends string = never>(name: string, options: MetricOptions<Label>): Gauge<Label> {
    const family = declare('gauge', name, options);
    return { set: (value, ...[labels]) => family.set(labelsOf(family, labels), checked(family, value)) };
  },

  histogram<const Label extends string = never>(name: string, options: HistogramOptions<Label>): Histogram<Label> {
    const family = declare('histogram', name, options);
    return { observe: (value, ...[labels]) => family.observe(labelsOf(family, labels), checked(family, value)) };
  },
};

export function userFamilies(): Family[] {
  return [...families.values()];
}

/** For a thread: gives what has been gathered, if anything, and starts afresh. */
export function takeSamples(): Samples | undefined {
  const samples = userFamilies().map(({ definition, series }) => ({ definition, series }));
  for (const family of families.values()) family.clear();
  return samples.some(({ series }) => series.length > 0) ? samples : undefined;
}

export function addSamples(samples: Samples = []): void {
  for (const { definition, series } of samples) {
    const family = families.get(definition.name) ?? new Family(definition);
    families.set(definition.name, family);
    // One that another job has declared differently can't take these.
    if (isAlike(family.definition, definition)) for (const each of series) family.merge(each);
  }
}

function declare(type: Definition['type'], given: string, options: unknown): Family {
  const call = `metric.${type}('${nameOption(given, `the first argument of metric.${type}()`)}')`;
  const settings = option.object({ ...metricOptions, ...(type === 'histogram' && { buckets: bucketsOption }) });
  const stem = given.startsWith(PREFIX) ? given : PREFIX + given;
  const name = type === 'counter' && !stem.endsWith('_total') ? `${stem}_total` : stem;
  const definition: Definition = { name, type, ...settings(options, call) };
  const ending = type !== 'counter' && /_(?:total|count|sum|bucket)$/.exec(name)?.[0];
  if (ending) throw new RefusedError(`${call}: Prometheus gives the ending '${ending}' a meaning. Choose another name`);

  const known = families.get(name);
  if (known && isAlike(known.definition, definition)) return known;
  if (known) throw new RefusedError(`${call}: ${name} has been declared with another type, labels or buckets`);
  if (isBuiltIn(name)) throw new RefusedError(`${call}: ${name} is one of Millrace's own metrics`);
  if (families.size >= MAX_METRICS)
    throw new RefusedError(`${call}: there are ${MAX_METRICS} metrics already. Put what varies into a label`);
  const family = new Family(definition);
  families.set(name, family);
  return family;
}

function isAlike(a: Definition, b: Definition): boolean {
  return isDeepStrictEqual([a.type, a.labels, a.buckets], [b.type, b.labels, b.buckets]);
}

function checked({ definition }: Family, value: number, least: number = -Infinity): number {
  if (Number.isFinite(value) && value >= least) return value;
  const expected = least === 0 ? 'a number, 0 or more' : 'a finite number';
  throw new RecordError(`a value for ${definition.name} must be ${expected}, but it is ${show(value)}`);
}

function labelsOf({ definition }: Family, given: Record<string, unknown> | undefined): string[] {
  return definition.labels.map((name) => {
    const value = given?.[name];
    if (typeof value === 'string') return value;
    if (typeof value === 'number' || typeof value === 'boolean' || typeof value === 'bigint') return String(value);
    // A message that lacks a field must not fail for the sake of a label.
    if (value === undefined || value === null) return '';
    throw new RecordError(`the label ${name} of ${definition.name} must be text, but it is ${show(value)}`);
  });
}
