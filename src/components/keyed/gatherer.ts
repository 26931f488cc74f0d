import { approximateSize } from '../../core/approximate-size.ts';
import type { StageContext } from '../../core/component.ts';
import { formatDuration } from '../../core/duration.ts';
import { RecordError } from '../../core/errors.ts';
import type { Origin } from '../../core/origin.ts';
import { show } from '../../core/show.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import type { KeyReader } from '../key-order.ts';
import { answerOf, checkStorable } from '../user-code.ts';
import type { Pattern, Turn } from './keyed-stage.ts';
import type { Slot } from './keyed-state.ts';
import { bytesOf, type Pile, pushMerged, spill, takePiles } from './pile.ts';
import { checkRoom, include, includes, type Ranges, sequenceNumber } from './ranges.ts';
import { checkReduced, type Reduced, type Reducer } from './reducer.ts';
import { prefixOf, startOf, timeOf, type WindowRule } from './windows.ts';

export type ReleaseReason = 'size' | 'until' | 'idle' | 'deadline' | 'window' | 'end' | 'late';

export interface GroupRules {
  size?: number | ((message: unknown) => unknown) | undefined;
  until?: ((message: unknown, group: object) => unknown) | undefined;
  idle?: number | undefined;
  deadline?: number | undefined;
  window?: WindowRule | undefined;
  sequence?: ((message: unknown) => unknown) | undefined;
  remember?: number | undefined;
}

interface Group extends Reduced {
  key: unknown;
  /** That of its first message, which is in no other group. */
  origin: Origin;
  count: number;
  pile?: Pile;
  /** As its messages have stated it. */
  size?: number;
  numbers?: Ranges;
  /** Its window's. */
  start?: number;
  deadline?: number;
  /** Why it was released, or will be at its due time. */
  reason?: ReleaseReason;
}

/** What is remembered of a released group. */
const GONE = 0;

type State = Group | typeof GONE;

/** The pattern behind `aggregateBy`. */
export class Gatherer implements Pattern<unknown, State, Group> {
  readonly form: string;
  /** The latest time that a message has stated. */
  mark: number | undefined;
  readonly keys: KeyReader;
  readonly #context: StageContext;
  readonly #rules: GroupRules;
  readonly #reducer: Reducer | undefined;

  constructor(context: StageContext, keys: KeyReader, rules: GroupRules, reducer: Reducer | undefined) {
    const { window } = rules;
    const windows = window && ` in windows of ${formatDuration(window.length)} by ${window.own ? 'time' : 'arrival'}`;
    this.form = `${reducer ? 'reduced' : 'collected'} groups${windows ?? ''}`;
    this.#context = context;
    this.keys = keys;
    this.#rules = rules;
    this.#reducer = reducer;
  }

  /** A key is in one window of arrival at a time, so those need no prefix. */
  prefixOf(message: unknown): string {
    const { window } = this.#rules;
    return window?.own ? prefixOf(startOf(window, timeOf(window.own.time, message))) : '';
  }

  receive(slot: Slot<State>, message: unknown, origin: Origin, turn: Turn<Group>): void {
    const { window, sequence } = this.#rules;
    const time = window?.own ? timeOf(window.own.time, message) : turn.now;
    const start = window && startOf(window, time);
    const isLate = slot.value === GONE || this.#isClosed(start);
    const group = (!isLate && slot.value) || this.#open(message, origin, start, turn.now);
    const number = sequence && sequenceNumber(answerOf('sequence', sequence(message)));
    if (number !== undefined && group.numbers && includes(group.numbers, number)) {
      turn.output.filter(origin);
      return;
    }

    const reason = this.#add(group, message, number);
    turn.output.counts.held++;
    // A time in the future would close windows that are still filling.
    if (window?.own) this.mark = Math.max(this.mark ?? -Infinity, Math.min(time, turn.now));
    if (isLate) {
      this.#release(group, 'late', turn);
    } else if (reason) {
      this.#release(group, reason, turn);
      this.#remember(slot, group, turn.now);
    } else {
      slot.value = group;
      this.#schedule(slot, group, turn.now);
    }
  }

  expire(slot: Slot<State>, turn: Turn<Group>): void {
    const group = slot.value;
    if (!group) return slot.clear();
    this.#release(group, group.reason!, turn);
    this.#remember(slot, group, turn.now);
  }

  close({ value: group }: Slot<State>, turn: Turn<Group>): void {
    if (group) this.#release(group, this.#isClosed(group.start) ? 'window' : 'end', turn);
  }

  closedBelow(): string {
    const open = this.#firstOpenWindow;
    return open === undefined ? '' : prefixOf(open);
  }

  beforeSave(slots: Iterable<Slot<State>>, turn: Turn<Group>): void {
    this.#reducer?.forget();
    for (const { value: group } of slots) {
      if (!group) continue;
      if (group.pile) spill(this.#context.state, turn.output.ledger, group.pile, turn.nextNumber);
      else this.#checkValue(group);
    }
  }

  async deliver(groups: Group[], output: StageOutput): Promise<void> {
    const piles = this.#reducer ? [] : groups.map((group) => group.pile!);
    const parts = await takePiles(this.#context.state, output.ledger, piles);
    for (const [index, { key, origin, count, reason, value, start }] of groups.entries()) {
      const group: Record<string, unknown> = this.#reducer
        ? { key, value, count, reason }
        : { key, parts: parts[index], count, reason };
      if (start !== undefined)
        group.window = { start: new Date(start), end: new Date(start + this.#rules.window!.length) };
      pushMerged(output, group, origin, count);
    }
  }

  get #firstOpenWindow(): number | undefined {
    const { window } = this.#rules;
    return window?.own && this.mark !== undefined ? startOf(window, this.mark - window.own.grace) : undefined;
  }

  #isClosed(start: number | undefined): boolean {
    return start !== undefined && start < (this.#firstOpenWindow ?? -Infinity);
  }

  #open(message: unknown, origin: Origin, start: number | undefined, now: number): Group {
    const { sequence, deadline } = this.#rules;
    const group: Group = { key: this.keys.valueOf(message), origin, count: 0 };
    if (this.#reducer) group.value = this.#reducer.initial();
    else group.pile = sequence ? { values: [], numbers: [] } : { values: [] };
    if (start !== undefined) group.start = start;
    if (deadline !== undefined) group.deadline = now + Math.ceil(deadline);
    return group;
  }

  /** Returns why the group is now whole, if it is. All that may throw comes before the first change. */
  #add(group: Group, message: unknown, number: number | undefined): ReleaseReason | undefined {
    const { size, until } = this.#rules;
    const { key, pile } = group;
    const count = group.count + 1;
    const stated = typeof size === 'function' ? sizeOf(answerOf('size', size(message))) : undefined;
    if (number !== undefined) checkRoom(group.numbers ?? [], number);
    if (pile) checkStorable(message);
    const isLast = (value?: unknown): unknown =>
      until && answerOf('until', until(message, pile ? { key, count } : { key, count, value }));
    const ends = pile ? isLast() : this.#reducer!.add(group, message, isLast);

    group.count = count;
    pile?.values.push(message);
    if (stated !== undefined) group.size = stated;
    if (number !== undefined) {
      include((group.numbers ??= []), number);
      pile?.numbers?.push(number);
    }
    if (count >= (typeof size === 'number' ? size : (group.size ?? Infinity))) return 'size';
    return ends ? 'until' : undefined;
  }

  #schedule(slot: Slot<State>, group: Group, now: number): void {
    const { idle } = this.#rules;
    const idleAt = idle === undefined ? Infinity : now + Math.ceil(idle);
    const windowEnd = this.#arrivalEnd(group);
    const due = Math.min(idleAt, group.deadline ?? Infinity, windowEnd);
    slot.due = due === Infinity ? undefined : due;
    if (due < Infinity) group.reason = due === windowEnd ? 'window' : due === group.deadline ? 'deadline' : 'idle';
  }

  /** Infinity unless windows are by arrival. */
  #arrivalEnd({ start }: Group): number {
    const { window } = this.#rules;
    return window && !window.own ? start! + window.length : Infinity;
  }

  #remember(slot: Slot<State>, group: Group, now: number): void {
    const due = Math.min(now + Math.ceil(this.#rules.remember ?? 0), this.#arrivalEnd(group));
    if (due <= now) return slot.clear();
    slot.value = GONE;
    slot.due = due;
  }

  #release(group: Group, reason: ReleaseReason, turn: Turn<Group>): void {
    if (!group.pile) this.#checkValue(group);
    group.reason = reason;
    if (group.numbers) group.numbers = [];
    turn.release(group, group.pile ? bytesOf(group.pile) : approximateSize(group.value));
  }

  #checkValue({ value, origin }: Group): void {
    checkReduced(value, () => `${this.#context.id}, for the group of ${this.#context.placeOf(origin)}`);
  }
}

function sizeOf(given: unknown): number | undefined {
  if (given === undefined || given === null) return undefined;
  if (Number.isSafeInteger(given) && (given as number) > 0) return given as number;
  throw new RecordError(`the group's size is ${show(given)}, but must be a whole number, 1 or more`);
}
