import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import type { JsonReply } from '../requester.ts';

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

const { optional, withDefault, wholeNumber, text } = option;

const ofReply = (value: unknown, label: string): OfReply<unknown, unknown> =>
  option.function(value, label) as OfReply<unknown, unknown>;

export const slotShape = { param: optional(text), bodyPath: optional(text) };

export function slotOf({ param, bodyPath }: Record<keyof Slot, string | undefined>, label: string): Slot {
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

export function paginate(value: unknown, label: string): ChainRule | NumberRule {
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
