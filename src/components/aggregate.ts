import type { Chunk, Ledger } from '../core/chunk.ts';
import { type Component, HELD, type StageContext } from '../core/component.ts';
import { inOrder } from '../core/in-order.ts';
import type { Fault } from '../core/fault.ts';
import { sortable } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import { depthOf, type Origin, type Part } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';
import { storable } from './shelf.ts';

export interface Group<Original, T> {
  /** The message that was split. */
  original: Original;
  /** In the order they were split, without those that were filtered. */
  parts: T[];
}

export interface AggregateOptions {
  name?: string;
}

const aggregateOptions = option.object({ name: option.optional(option.name) });

/** An open group is written again whenever a part arrives, so its parts move to pages of their own at this count. */
const PAGE_SIZE = 256;

/** Parts in the order they came. `indexes[i]` belongs to `values[i]`. */
interface Arrivals {
  indexes: number[];
  values: unknown[];
  faults?: Fault[];
}

interface OpenGroup extends Arrivals {
  /** Parts heard of, filtered and failed ones included. */
  seen: number;
  /** Known once the group's end has come; until then -1. */
  size: number;
  original: unknown;
  pages: number;
}

/** Closes the innermost split. A group is whole when each of its parts has come or left a note, so it needs no timeout. */
export function aggregate(options?: AggregateOptions): Component {
  const { name } = aggregateOptions(options, 'aggregate()');
  return {
    kind: 'aggregate',
    name,
    nesting: -1,
    holds: true,
    operator: (context) => inOrder(context, (chunk) => gather(context, chunk)),
  };
}

async function gather(context: StageContext, chunk: Chunk): Promise<Chunk> {
  const { ledger } = chunk;
  // Only some groups are stored, but all are checked, so that the outcome doesn't depend on where chunks are cut.
  const { values, origins } = storable(context, chunk);
  const output = new StageOutput(context, ledger);
  const isOwn = (origin: Origin): origin is Part => depthOf(origin) === context.depth;
  const open = await loadGroups(context, groupsToLoad(origins.filter(isOwn)));
  const stored = new Set(open.keys());

  for (let index = 0; index < values.length; index++) {
    const origin = origins[index]!;
    if (!isOwn(origin)) {
      output.push(values[index], origin);
      continue;
    }
    let group = open.get(origin.group);
    if (!group)
      open.set(origin.group, (group = { indexes: [], values: [], seen: 0, size: -1, original: null, pages: 0 }));
    add(group, values[index], origin);
    if (origin.note === undefined) output.counts.held++;
    if (group.seen !== group.size) continue;

    open.delete(origin.group);
    if (stored.has(origin.group)) context.state.delete(ledger, keyOf(origin.group));
    release(
      context,
      group.original,
      group.pages > 0 ? await takePages(context, ledger, origin.group, group) : group,
      origin.of,
      output,
    );
  }
  for (const [number, group] of open) save(context, ledger, number, group);
  return output;
}

function add(group: OpenGroup, value: unknown, { index, note }: Part): void {
  if (note === 'end') {
    group.size = index;
    group.original = value;
    return;
  }
  group.seen++;
  if (note === 'failed') {
    (group.faults ??= []).push(value as Fault);
  } else if (note === undefined) {
    group.indexes.push(index);
    group.values.push(value);
  }
}

/** A group that lies in the chunk from its first part to its end, as most do, can't be in the store. */
function groupsToLoad(parts: Part[]): number[] {
  const numbers = new Set<number>();
  for (let start = 0, end = 1; start < parts.length; start = end++) {
    const { group } = parts[start]!;
    while (parts[end]?.group === group) end++;
    const last = parts[end - 1]!;
    if (last.note !== 'end' || last.index !== end - start - 1) numbers.add(group);
  }
  return [...numbers];
}

async function loadGroups({ state }: StageContext, numbers: number[]): Promise<Map<number, OpenGroup>> {
  const found = await state.get<OpenGroup>(numbers.map((number) => keyOf(number)));
  const groups = new Map<number, OpenGroup>();
  for (const [index, group] of found.entries()) if (group) groups.set(numbers[index]!, group);
  return groups;
}

function save({ state }: StageContext, ledger: Ledger, number: number, group: OpenGroup): void {
  if (group.values.length + (group.faults?.length ?? 0) >= PAGE_SIZE) {
    const page: Arrivals = {
      indexes: group.indexes.splice(0),
      values: group.values.splice(0),
      faults: group.faults?.splice(0) ?? [],
    };
    state.set(ledger, keyOf(number, group.pages++), page);
  }
  state.set(ledger, keyOf(number), group);
}

async function takePages({ state }: StageContext, ledger: Ledger, number: number, group: OpenGroup): Promise<Arrivals> {
  const keys = Array.from({ length: group.pages }, (_, page) => keyOf(number, page));
  const pages = [...((await state.get<Arrivals>(keys)) as Arrivals[]), group];
  for (const key of keys) state.delete(ledger, key);
  return {
    indexes: pages.flatMap((page) => page.indexes),
    values: pages.flatMap((page) => page.values),
    faults: pages.flatMap((page) => page.faults ?? []),
  };
}

function release(
  context: StageContext,
  original: unknown,
  arrivals: Arrivals,
  origin: Origin,
  output: StageOutput,
): void {
  const message: Group<unknown, unknown> = { original, parts: inSplitOrder(arrivals) };
  const { counts } = output;
  counts.held -= message.parts.length;
  counts.merged += message.parts.length;
  counts.created++;
  const causes = arrivals.faults;
  if (!causes?.length) {
    output.push(message, origin);
    return;
  }
  // The parts' failures have been counted against `skip`, so the group's is not.
  counts.dead++;
  const { stage, error } = causes[0]!;
  const summary = `${causes.length === 1 ? 'a part' : `${causes.length} parts`} failed${causes.length === 1 ? '' : ', the first'} at ${stage}: ${error.message}`;
  const place = context.placeOf(origin);
  const fault = { stage: context.id, place, origin, message, error: { name: 'GroupError', message: summary }, causes };
  output.ledger.failedGroups.push({ fault, index: counts.created - 1 });
  output.bury(fault);
}

function inSplitOrder({ indexes, values }: Arrivals): unknown[] {
  if (indexes.every((index, at) => at === 0 || indexes[at - 1]! < index)) return values;
  return [...indexes.keys()].toSorted((a, b) => indexes[a]! - indexes[b]!).map((at) => values[at]);
}

function keyOf(group: number, page?: number): string {
  return `${HELD}${sortable(group)}${page === undefined ? '' : `/${page}`}`;
}
