import type { Duration } from 'millrace';
import { option } from 'millrace/kit';
import { headersOption } from '../request.ts';
import { type Paginate, paginate, type Slot, slotOf, slotShape } from './paginate.ts';
import { timeOption } from './time-of.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- A reply is taken on trust, so that its fields need no declaring.
export type Untyped = any;

/** One list, or several that have the same options. */
export type Paths = string | readonly string[];

/** A field's name, or a function of the record. */
export type Field<Item> = string | ((record: Item) => unknown);

export type IncrementalOptions<Item> = Slot & {
  /** When a record last changed: ISO 8601 text, a date, or seconds or milliseconds since 1970. */
  by: Field<Item>;
  /** How the watermark is sent. Default `iso`, in whole seconds. */
  format?: 'iso' | 'seconds' | 'milliseconds' | ((since: Date) => unknown);
  /** How long after its time a change may first show. Default `10m`. */
  lookBack?: Duration;
  /** Records that last changed before this are left out. */
  start?: Date | string | undefined;
  /** Whether a sweep of several pages is repeated before the watermark moves. Default: if pages go by position. */
  confirm?: boolean;
};

export type TenantList = readonly string[] | (() => readonly string[] | Promise<readonly string[]>);

export interface PagesOptions<Item, Body> {
  paginate: Paginate<Body>;
  /** The records in a reply. Default: the body itself. */
  items?: (body: Body) => readonly Item[] | null;
  /** What tells records apart. `incremental` defaults to the field `id`. */
  key?: Field<NoInfer<Item>>;
  /** Escaped, and put where the path has `:name`. */
  params?: Record<string, unknown>;
  query?: Record<string, unknown>;
  headers?: Record<string, string>;
  /** Makes each request a POST of this JSON, which must only read. */
  body?: Record<string, unknown>;
  /** What each page counts as against the rate. */
  cost?: number;
  incremental?: IncrementalOptions<NoInfer<Item>>;
}

const { optional, withDefault, wholeNumber, text } = option;

const field = option.define("a field's name or a function", (value): ((record: unknown) => unknown) | undefined => {
  if (typeof value === 'string') return (record) => (record as Record<string, unknown> | null)?.[value];
  return typeof value === 'function' ? (value as (record: unknown) => unknown) : undefined;
});

const FORMATS = {
  iso: (since: Date) => since.toISOString().replace(/\.\d+/, ''),
  seconds: (since: Date) => Math.floor(since.getTime() / 1000),
  milliseconds: (since: Date) => since.getTime(),
};

const incrementalShape = option.object({
  by: field,
  ...slotShape,
  format: withDefault(
    (value, label) =>
      typeof value === 'function'
        ? (value as (since: Date) => unknown)
        : FORMATS[option.oneOf('iso', 'seconds', 'milliseconds')(value, label)],
    'iso',
  ),
  lookBack: withDefault(option.duration, '10m'),
  start: optional(timeOption),
  confirm: optional(option.boolean),
});

export type Incremental = ReturnType<typeof incrementalShape> & { slot: Slot };

export const pagesOptions = option.object({
  paginate,
  items: optional((value, label) => option.function(value, label) as (body: unknown) => unknown),
  key: optional(field),
  params: optional(option.recordOf(option.anything)),
  query: withDefault(option.recordOf(option.anything), {}),
  headers: headersOption,
  body: optional(option.recordOf(option.anything)),
  cost: optional(wholeNumber(0)),
  incremental: optional((value, label): Incremental => {
    const checked = incrementalShape(value, label);
    return { ...checked, slot: slotOf(checked, label) };
  }),
  tenants: optional((value, label) =>
    typeof value === 'function' ? (value as () => unknown) : option.listOf(text)(value, label),
  ),
});

export type Settings = ReturnType<typeof pagesOptions>;
