import type { Ledger } from '../../core/chunk.ts';
import { decode, encode } from '../../core/codec.ts';
import type { StageContext } from '../../core/component.ts';
import { after, withPrefix } from '../../core/keyspace.ts';
import { BloomFilter } from './bloom-filter.ts';
import { type Change, Rows } from './rows.ts';
import { Timetable } from './timetable.ts';

const TIMERS = 'timer/';

/** How many keys a chunk sweeps, whatever the size of the flow's chunks. */
const SWEEP = 2000;

/** A few large values must not shrink chunks, as each chunk would write them all the same. Beyond that many they count. */
const FEW = 16;

/** A changed value is in memory about this many times over: as objects, as text, and in the journal's page. */
const COPIES = 6;

type Stored<V> = [value: V, due?: number | null, timer?: number | null, spelling?: string];

/** One key's state, for the length of a chunk. Change `value` and `due` as you please. */
export class Slot<V> {
  readonly id: string;
  /** Undefined if the key has no state. */
  value: V | undefined;
  /** When the key wants attention. */
  due: number | undefined;
  /** The time of the key's timer. A later `due` doesn't move it: it is set again when it fires. */
  timer: number | undefined;
  /** That of the key which gave it its value. */
  spelling: string | undefined;
  readonly text: string | undefined;

  constructor(id: string, text: string | undefined) {
    const stored = text === undefined ? undefined : (decode(text) as Stored<V>);
    this.id = id;
    this.text = text;
    this.value = stored?.[0];
    this.due = stored?.[1] ?? undefined;
    this.timer = stored?.[2] ?? this.due;
    this.spelling = stored?.[3];
  }

  clear(): void {
    this.value = this.due = undefined;
  }
}

/** A value and a timer for each key, in a stage's state. Memory doesn't grow with the number of keys. */
export class KeyedState<V> {
  readonly #context: StageContext;
  readonly #rows: Rows;
  readonly #timers: Timetable<string>;
  #size: number;
  /** No key below it has a value. */
  #floor = '';
  /** Has every key with a value, so that a new one needs no look-up. There is none if keys were stored before this opening. */
  readonly #known: BloomFilter | undefined;

  private constructor(context: StageContext, rows: Rows, timers: Timetable<string>, size: number) {
    this.#rows = rows;
    this.#context = context;
    this.#timers = timers;
    this.#size = size;
    if (size === 0) this.#known = new BloomFilter();
  }

  /** `size` is as the last commit left it. */
  static async open<V>(context: StageContext, size: number): Promise<KeyedState<V>> {
    return new KeyedState(context, await Rows.open(context), await Timetable.open(context, TIMERS), size);
  }

  /** How many keys have a value. */
  get size(): number {
    return this.#size;
  }

  /** When `fired` or `tidy` will next have work. Timers and the journal outlive their keys, but not the last of them. */
  get nextDue(): number {
    const nextDue = Math.min(this.#timers.nextDue, this.#rows.due);
    return this.#size === 0 && nextDue < Infinity ? 0 : nextDue;
  }

  async load(ids: Iterable<string>): Promise<Map<string, Slot<V>>> {
    const slots = new Map<string, Slot<V>>();
    const wanted: string[] = [];
    for (const id of ids) {
      if (slots.has(id)) continue;
      slots.set(id, new Slot(id, undefined));
      if (this.#size > 0 && (this.#known?.mayHave(id) ?? true)) wanted.push(id);
    }
    for (const [index, text] of (await this.#rows.get(wanted)).entries())
      if (text !== undefined) slots.set(wanted[index]!, new Slot(wanted[index]!, text));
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

  /** Call it in each chunk, before a sweep up to `bound`. */
  tidy(ledger: Ledger, now: number, bound: string): void {
    const rows = this.#rows;
    if (!rows.isSettled && (rows.due <= now || this.#size === 0 || this.hasAnyBelow(bound))) rows.settleSome(ledger);
  }

  /** Whether `sweep` may find a key. */
  hasAnyBelow(bound: string): boolean {
    return this.#size > 0 && this.#floor < bound;
  }

  /** The first keys below `bound`, as many as a chunk takes. Clear and save them all. */
  async sweep(ledger: Ledger, bound: string): Promise<Slot<V>[]> {
    if (!this.hasAnyBelow(bound) || !this.#rows.isSettled || this.#context.isHeldBack()) return [];
    const slots = (await this.#rows.scan(this.#floor, bound, SWEEP)).map(([id, text]) => new Slot<V>(id, text));
    this.#floor = slots.length > 0 ? after(slots.at(-1)!.id) : bound;
    ledger.taken = Math.max(ledger.taken, slots.length);
    return slots;
  }

  save(ledger: Ledger, slots: Slot<V>[], areSwept: boolean = false): void {
    const changes: Change[] = [];
    for (const slot of slots) {
      const { id, value, text: before } = slot;
      const text = value === undefined ? undefined : encode(this.#arm(slot, value));
      if (text === before) continue;
      this.#size += Number(text !== undefined) - Number(before !== undefined);
      if (before === undefined) this.#known?.add(id);
      if (text !== undefined && id < this.#floor) this.#floor = id;
      if (changes.push([id, text ?? null]) > FEW) ledger.bytes += COPIES * (text?.length ?? 0);
    }
    this.#rows.write(ledger, changes, areSwept);
    this.#timers.save(ledger);
  }

  #arm({ id, due, timer, spelling }: Slot<V>, value: V): Stored<V> {
    const earlier = due !== undefined && timer !== undefined && timer < due ? timer : null;
    if (due !== undefined && earlier === null && timer !== due) this.#timers.add(due, id, id.length);
    if (spelling !== undefined) return [value, due ?? null, earlier, spelling];
    return due === undefined ? [value] : earlier === null ? [value, due] : [value, due, earlier];
  }
}

/** A bound above every key. */
export const ALL_KEYS = withPrefix('').to;
