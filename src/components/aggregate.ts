import type { Chunk, Ledger } from '../core/chunk.ts';
import { type Component, HELD, type StageContext } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { Fault, Reopening } from '../core/fault.ts';
import { inOrder } from '../core/in-order.ts';
import { sortable } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import { depthOf, isNote, type Origin, type Part } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';
import { countMerged, partsOf, type Pile, pushMerged, spill, takeWhole } from './keyed/pile.ts';
import { checkReduced, type Reduced, reduceOptions, Reducer } from './keyed/reducer.ts';
import { storable } from './storable.ts';
import { rethrowUnlessRecord } from './user-code.ts';

export interface Group<Original, T> {
  /** The message that was split. */
  original: Original;
  /** In the order they were split, without those that were filtered. */
  parts: T[];
}

export interface ReducedGroup<Original, Value> {
  /** The message that was split. */
  original: Original;
  /** What `reduce` made of the parts, in the order they came. */
  value: Value;
}

export interface AggregateOptions {
  name?: string;
}

const aggregateOptions = option.object({ name: option.optional(option.name), ...reduceOptions });

interface OpenGroup extends Reduced {
  /** Parts heard of, filtered and failed ones included. */
  seen: number;
  /** Known once the group's end has come; until then -1. */
  size: number;
  original: unknown;
  /** Parts that are in `parts` or `value`. */
  count: number;
  /** Null if they are reduced. */
  parts: (Required<Pick<Pile, 'numbers'>> & Pile) | null;
  faults?: Pile;
  /** Replayed parts that came before the value that they are to be reduced into. */
  early?: [value: unknown, part: Part][];
}

/** Closes the innermost split. A group is whole when each of its parts has come or left a note, so it needs no timeout. */
export function aggregate(options?: unknown): Component {
  const settings = aggregateOptions(options, 'aggregate()');
  const createReducer = Reducer.for('aggregate()', settings);
  return {
    kind: 'aggregate',
    name: settings.name,
    definedBy: settings.reduce,
    nesting: -1,
    holds: true,
    operator(context) {
      const aggregator = new Aggregator(context, createReducer?.());
      return inOrder(context, (chunk) => aggregator.gather(chunk));
    },
  };
}

/** Groups have numbers and no timers, and most never reach the store, so this needs less than keyed state offers. */
class Aggregator {
  readonly #context: StageContext;
  readonly #reducer: Reducer | undefined;

  constructor(context: StageContext, reducer: Reducer | undefined) {
    this.#context = context;
    this.#reducer = reducer;
  }

  async gather(chunk: Chunk): Promise<Chunk> {
    const context = this.#context;
    const { ledger } = chunk;
    // Only some groups are stored, but all are checked, so that the outcome doesn't depend on where chunks are cut.
    const { values, origins } = storable(context, chunk);
    const output = new StageOutput(context, ledger);
    const open = await this.#load(groupsToLoad(origins, context.depth));
    const stored = new Set(open.keys());

    /** The group of the last part, which is in `open` only once a part of another has come. */
    let group: OpenGroup | undefined;
    let number = -1;
    let handled = 0;
    for (let index = 0; index < values.length; index++) {
      const origin = origins[index]!;
      if (!isAt(context.depth, origin)) {
        output.push(values[index], origin);
        continue;
      }
      if (!group || number !== origin.group) {
        if (group) open.set(number, group);
        number = origin.group;
        group = (open.size > 0 && open.get(number)) || this.#open();
      }
      this.#add(group, values[index], origin, output, handled);
      if (!isNote(origin)) handled++;
      if (group.seen !== group.size) continue;

      if (open.size > 0 && open.delete(number) && stored.has(number)) context.state.delete(ledger, keyOf(number));
      const { parts, faults } = group;
      if (faults || parts?.earlier) await this.#releaseStored(group, origin, output);
      else pushMerged(output, this.#messageOf(group, parts && partsOf(parts)), origin.of, group.count);
      group = undefined;
    }
    if (group) open.set(number, group);
    for (const [each, left] of open) this.#save(ledger, each, left);
    return output;
  }

  #open(): OpenGroup {
    const reducer = this.#reducer;
    const parts = reducer ? null : { values: [], numbers: [] };
    return { seen: 0, size: -1, original: null, count: 0, parts, value: reducer ? reducer.initial() : null };
  }

  #add(group: OpenGroup, value: unknown, part: Part, output: StageOutput, handled: number): void {
    const { index, note } = part;
    if (note === 'end') {
      group.size = index;
      group.original = value;
      return;
    }
    if (note === 'reopen') return this.#reopen(group, value as Reopening, output, handled);
    if (part.isReplayed && this.#reducer && group.size < 0 && note === undefined) {
      (group.early ??= []).push([value, part]);
      output.counts.held++;
      return;
    }
    group.seen++;
    if (note === 'failed') addFault(group, value as Fault);
    if (note !== undefined) return;
    try {
      if (this.#reducer) group.value = this.#reducer.next(group.value, value);
      group.parts?.numbers.push(index);
      group.parts?.values.push(value);
      group.count++;
      output.counts.held++;
    } catch (error) {
      rethrowUnlessRecord(this.#context, part, error);
      output.counts.dead++;
      addFault(group, output.charge(value, part, error, handled));
    }
  }

  /** A group that had failed takes its good parts back from its dead letter, and waits for the others. */
  #reopen(
    group: OpenGroup,
    { message, count, indexes, missing }: Reopening,
    output: StageOutput,
    handled: number,
  ): void {
    const { original, parts, value } = message as Partial<Group<unknown, unknown>> & { value?: unknown };
    if (!parts !== !group.parts) throw this.#changedReduce(Boolean(parts));
    Object.assign(group, { original, size: missing, count: group.count + count }, !parts && { value });
    if (group.parts) {
      group.parts.values = group.parts.values.concat(parts);
      group.parts.numbers = group.parts.numbers.concat(indexes);
    }
    const early = group.early?.splice(0) ?? [];
    output.counts.created += count;
    output.counts.held += count - early.length;
    for (const [each, part] of early) this.#add(group, each, part, output, handled);
  }

  #changedReduce(hadParts: boolean): RefusedError {
    return new RefusedError(
      `'${this.#context.id}' has open groups that were ${hadParts ? 'not ' : ''}reduced. Let the earlier flow release them, or pass --new-instance to start over`,
    );
  }

  async #load(numbers: number[]): Promise<Map<number, OpenGroup>> {
    const found = await this.#context.state.get<OpenGroup>(numbers.map(keyOf));
    const groups = new Map<number, OpenGroup>();
    for (const [index, group] of found.entries()) {
      if (!group) continue;
      if (!group.parts !== Boolean(this.#reducer)) throw this.#changedReduce(Boolean(group.parts));
      groups.set(numbers[index]!, group);
    }
    return groups;
  }

  #save(ledger: Ledger, number: number, group: OpenGroup): void {
    const { state, id } = this.#context;
    if (group.parts) spill(state, ledger, group.parts, () => 2 * number);
    else checkReduced(group.value, () => id);
    if (group.faults) spill(state, ledger, group.faults, () => 2 * number + 1);
    state.set(ledger, keyOf(number), group);
  }

  #messageOf({ original, value }: OpenGroup, parts: unknown[] | null | undefined): object {
    return parts ? { original, parts } : { original, value: checkReduced(value, () => this.#context.id) };
  }

  async #releaseStored(group: OpenGroup, { of: origin, group: number }: Part, output: StageOutput): Promise<void> {
    const context = this.#context;
    const piles = [group.faults ?? { values: [] }, ...(group.parts ? [group.parts] : [])];
    const [faults, parts] = await takeWhole(context.state, output.ledger, piles);
    const causes = faults!.values as Fault[];
    const message = this.#messageOf(group, parts && partsOf(parts));
    if (causes.length === 0) return pushMerged(output, message, origin, group.count);

    // The parts' failures have been counted against `skip`, so the group's is not.
    const { counts } = output;
    countMerged(counts, group.count);
    counts.dead++;
    const { stage, error } = causes[0]!;
    const summary = `${causes.length === 1 ? 'a part' : `${causes.length} parts`} failed${causes.length === 1 ? '' : ', the first'} at ${stage}: ${error.message}`;
    const place = context.placeOf(origin);
    const fault = {
      stage: context.id,
      place,
      origin,
      message,
      error: { name: 'GroupError', message: summary },
      causes,
      group: { number, count: group.count, indexes: parts?.numbers?.toSorted((a, b) => a - b) ?? [] },
    };
    output.ledger.failedGroups.push({ fault, index: counts.created - 1 });
    output.bury(fault);
  }
}

function addFault(group: OpenGroup, fault: Fault): void {
  (group.faults ??= { values: [] }).values.push(fault);
}

function isAt(depth: number, origin: Origin): origin is Part {
  return typeof origin === 'object' && (typeof origin.of === 'object' ? depthOf(origin) : 1) === depth;
}

/** A group that lies in the chunk from its first part to its end, as most do, can't be in the store. */
function groupsToLoad(origins: Origin[], depth: number): number[] {
  const numbers = new Set<number>();
  let group = -1;
  /** How many entries of that group have come in a row, or 0 if they were all of it. */
  let run = 0;
  for (let index = 0; index < origins.length; index++) {
    const origin = origins[index]!;
    if (!isAt(depth, origin)) continue;
    if (origin.group !== group) {
      if (run > 0) numbers.add(group);
      group = origin.group;
      run = 0;
    }
    run = origin.note === 'end' && origin.index === run ? 0 : run + 1;
  }
  if (run > 0) numbers.add(group);
  return [...numbers];
}

function keyOf(group: number): string {
  return HELD + sortable(group);
}
