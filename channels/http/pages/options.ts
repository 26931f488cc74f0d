import { type Duration, RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { parseDayOrTime } from '../../sql/timestamps.ts';
import { headersOption } from '../request.ts';
import type { JsonReply } from '../requester.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- A reply is taken on trust, so that its fields need no declaring.
export type Untyped = any;

/** One list, or several that have the same options. */
export type Paths = string | readonly string[];

/** A field's name, or a function of the record. */
export type Field<Item> = string | ((record: Item) => unknown);

/** Where a value goes in a request: a query parameter, or a dotted path in the body, such as `variables.after`. */
export type Slot = { param: string; bodyPath?: never } | { bodyPath: string; param?: never };

type OfReply<Body, Result> = (reply: JsonReply<Body>) => Result;

type Count = number | string | string[] | undefined;

interface Ending<Body> {
  /** False on the last page. */
  hasMore?: OfReply<Body, boolean>;
}

interface Counting<Body> extends Ending<Body> {
  /** How many records the whole list has. */
  total?: OfReply<Body, Count>;
  /** How many empty pages in a row end a list that says nothing of its end. Default 3. */
  endAfterEmpty?: number;
  /** The most pages that are fetched at once. By default, as many as fill the quota. */
  concurrency?: number;
}

export type Paginate<Body> =
  | 'link'
  | 'none'
  | (Ending<Body> & { next: OfReply<Body, string | null | undefined> })
  | (Ending<Body> & Slot & { cursor: OfReply<Body, unknown> })
  | (Counting<Body> & { offset: string | Slot; first?: number; step?: number })
  | (Counting<Body> & { page: string | Slot; first?: number; totalPages?: OfReply<Body, Count> });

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

const anything = (value: unknown): unknown => value;

const ofReply = (value: unknown, label: string): OfReply<unknown, unknown> =>
  option.function(value, label) as OfReply<unknown, unknown>;

const field = option.define("a field's name or a function", (value): ((record: unknown) => unknown) | undefined => {
  if (typeof value === 'string') return (record) => (record as Record<string, unknown> | null)?.[value];
  return typeof value === 'function' ? (value as (record: unknown) => unknown) : undefined;
});

const slotShape = { param: optional(text), bodyPath: optional(text) };

function slotOf({ param, bodyPath }: Record<keyof Slot, string | undefined>, label: string): Slot {
  if (param !== undefined && bodyPath === undefined) return { param };
  if (bodyPath !== undefined && param === undefined) return { bodyPath };
  throw new RefusedError(`${label} needs one of param, a query parameter, and bodyPath, a dotted path in the body`);
}

const slot = (value: unknown, label: string): Slot =>
  typeof value === 'string' ? { param: text(value, label) } : slotOf(option.object(slotShape)(value, label), label);

const hasMore = optional(ofReply);

const counting = {
  hasMore,
  total: optional(ofReply),
  endAfterEmpty: withDefault(wholeNumber(1), 3),
  concurrency: optional(wholeNumber(1)),
};

const nextRule = option.object({ next: ofReply, hasMore });
const cursorRule = option.object({ cursor: ofReply, hasMore, ...slotShape });
const offsetRule = option.object({
  offset: slot,
  first: withDefault(wholeNumber(0), 0),
  step: optional(wholeNumber(1)),
  ...counting,
});
const pageRule = option.object({
  page: slot,
  first: withDefault(wholeNumber(0), 1),
  totalPages: optional(ofReply),
  ...counting,
});

/** Each page names the next. */
export interface ChainRule {
  kind: 'link' | 'none' | 'next' | 'cursor';
  slot?: Slot;
  next?: OfReply<unknown, unknown>;
  hasMore?: OfReply<unknown, unknown> | undefined;
}

/** Pages can be addressed ahead. */
export type NumberRule = Omit<ReturnType<typeof offsetRule>, 'offset'> & {
  kind: 'offset' | 'page';
  slot: Slot;
  totalPages?: OfReply<unknown, unknown> | undefined;
};

const ruleName = option.define("'link', 'none', or a rule with one of next, cursor, offset and page", (value) =>
  value === 'link' || value === 'none'
    ? value
    : (['next', 'cursor', 'offset', 'page'] as const).find((name) => Object.hasOwn(Object(value) as object, name)),
);

function paginate(value: unknown, label: string): ChainRule | NumberRule {
  const kind = ruleName(value, label);
  if (kind === 'link' || kind === 'none') return { kind };
  if (kind === 'next') return { kind, ...nextRule(value, label) };
  if (kind === 'cursor') {
    const rule = cursorRule(value, label);
    return { kind, next: rule.cursor, hasMore: rule.hasMore, slot: slotOf(rule, label) };
  }
  if (kind === 'offset') {
    const { offset, ...rule } = offsetRule(value, label);
    return { kind, slot: offset, ...rule };
  }
  const { page, ...rule } = pageRule(value, label);
  return { kind, slot: page, step: 1, ...rule };
}

const FORMATS = {
  iso: (since: Date) => since.toISOString().replace(/\.\d+/, ''),
  seconds: (since: Date) => Math.floor(since.getTime() / 1000),
  milliseconds: (since: Date) => since.getTime(),
};

/** Numbers below this are seconds: as milliseconds they would be before 1974. */
export const LEAST_MILLISECONDS = 1e11;

/** In milliseconds. Text with no time zone is taken as UTC. */
export function timeOf(value: unknown): number | undefined {
  let time = NaN;
  if (value instanceof Date) time = value.getTime();
  else if (typeof value === 'number' || (typeof value === 'string' && /^\d+(?:\.\d+)?$/.test(value)))
    time = Number(value) * (Number(value) < LEAST_MILLISECONDS ? 1000 : 1);
  else if (typeof value === 'string') time = parseDayOrTime(value)?.getTime() ?? NaN;
  return Number.isNaN(new Date(time).getTime()) ? undefined : Math.floor(time);
}

export const timeOption: (value: unknown, label: string) => number = option.define('a date, or ISO 8601 text', timeOf);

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
  params: optional(option.recordOf(anything)),
  query: withDefault(option.recordOf(anything), {}),
  headers: headersOption,
  body: optional(option.recordOf(anything)),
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
