import { approximateSize } from '../../core/approximate-size.ts';
import type { Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { after, withPrefix } from '../../core/keyspace.ts';
import { Timetable } from './timetable.ts';

const VALUES = 'key/';
const TIMERS = 'timer/';

/** A sweep goes no slower than this many keys a chunk, however small the flow's chunks are. */
const LEAST_SWEEP = 256;

/** One in this many changed values is weighed, and counts for a quarter of a message of its size. */
const WEIGHING = { every: 16, share: 1 / 4 };

type Stored<V> = [value: V, due?: number, timer?: number];

/** One key's state, for the length of a chunk. Change `value` and `due` as you please. */
export class Slot<V> {
  readonly id: string;
  /** Undefined if the key has no state. */
  value: V | undefined;
  /** When the key wants attention. */
  due: number | undefined;
  /** The time of the key's timer. A later `due` doesn't move it: it is set again when it fires. */
  timer: number | undefined;
  readonly stored: Stored<V> | undefined;

  constructor(id: string, stored: Stored<V> | undefined) {
    this.id = id;
    this.stored = stored;
    this.value = stored?.[0];
    this.due = stored?.[1];
    this.timer = stored?.[2] ?? this.due;
  }

  clear(): void {
    this.value = this.due = undefined;
  }
}

/** A value and a timer for each key, in a stage's state. Only the keys of one chunk are ever in memory. */
export class KeyedState<V> {
  readonly #context: StageContext;
  readonly #timers: Timetable<string>;
  #size: number;
  /** No key below it has a value. */
  #floor = '';

  private constructor(context: StageContext, timers: Timetable<string>, size: number) {
    this.#context = context;
    this.#timers = timers;
    this.#size = size;
  }

  /** `size` is as the last commit left it. */
  static async open<V>(context: StageContext, size: number): Promise<KeyedState<V>> {
    return new KeyedState(context, await Timetable.open(context, TIMERS), size);
  }

  /** How many keys have a value. */
  get size(): number {
    return this.#size;
  }

  /** When `due` will next have work. Timers outlive their keys, but not the last of them. */
  get nextDue(): number {
    const { nextDue } = this.#timers;
    return this.#size === 0 && nextDue < Infinity ? 0 : nextDue;
  }

  async load(ids: Iterable<string>): Promise<Map<string, Slot<V>>> {
    const unique = [...new Set(ids)];
    const found = this.#size === 0 ? [] : await this.#context.state.get<Stored<V>>(unique.map((id) => VALUES + id));
    const slots = new Map<string, Slot<V>>();
    for (const [index, id] of unique.entries()) slots.set(id, new Slot(id, found[index]));
    return slots;
  }

  /** Some of the keys whose timers have fired, earliest first. Their `due` may have moved on. Save them all. */
  async fired(ledger: Ledger, now: number): Promise<Slot<V>[]> {
    const timers = await this.#timers.take(ledger, this.#size === 0 ? Infinity : now);
    if (timers.length === 0 || this.#size === 0) return [];
    const slots = await this.load(timers.map(([, id]) => id));
    const fired: Slot<V>[] = [];
    for (const [time, id] of timers) {
      const slot = slots.get(id)!;
      if (slot.timer !== time) continue;
      slot.timer = undefined;
      fired.push(slot);
    }
    return fired;
  }

  /** Whether `sweep` may find a key. */
  hasAnyBelow(bound: string): boolean {
    return this.#size > 0 && this.#floor < bound;
  }

  /** The first keys below `bound`, as many as a chunk takes. Clear and save them all. */
  async sweep(ledger: Ledger, bound: string): Promise<Slot<V>[]> {
    if (!this.hasAnyBelow(bound) || this.#context.isHeldBack()) return [];
    const limit = Math.max(ledger.size, LEAST_SWEEP);
    const entries = await this.#context.state.scan<Stored<V>>(VALUES + this.#floor, VALUES + bound, limit);
    const slots = entries.map(({ key, value }) => new Slot(key.slice(VALUES.length), value));
    this.#floor = slots.length > 0 ? after(slots.at(-1)!.id) : bound;
    ledger.taken = Math.max(ledger.taken, slots.length);
    return slots;
  }

  save(ledger: Ledger, slots: Iterable<Slot<V>>): void {
    const { state } = this.#context;
    let written = 0;
    for (const slot of slots) {
      const { id, value, stored } = slot;
      this.#size += Number(value !== undefined) - Number(stored !== undefined);
      if (value === undefined) {
        if (stored) state.delete(ledger, VALUES + id);
        continue;
      }
      const entry = this.#arm(slot, value);
      if (typeof value !== 'object' && stored?.length === entry.length && entry.every((is, at) => is === stored[at]))
        continue;
      state.set(ledger, VALUES + id, entry);
      if (id < this.#floor) this.#floor = id;
      // A few large values must not shrink chunks, as each chunk would write them all the same.
      if (++written % WEIGHING.every === 0) ledger.bytes += approximateSize(value) * WEIGHING.every * WEIGHING.share;
    }
    this.#timers.save(ledger);
  }

  #arm({ id, due, timer }: Slot<V>, value: V): Stored<V> {
    if (due === undefined) return [value];
    if (timer !== undefined && timer < due) return [value, due, timer];
    if (timer !== due) this.#timers.add(due, id, id.length);
    return [value, due];
  }
}

/** A bound above every key. */
export const ALL_KEYS = withPrefix('').to;
