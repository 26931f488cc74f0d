import type { OperatorFunction } from 'rxjs';
import type { Chunk, Ending } from '../../core/chunk.ts';
import { HELD, type StageContext } from '../../core/component.ts';
import { RefusedError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import { isNote, type Origin } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { storeKeyOf } from '../../core/key-encoding.ts';
import type { KeyReader } from '../key-order.ts';
import { Failed } from '../outcome.ts';
import { failMessage } from '../user-code.ts';
import { ALL_KEYS, KeyedState, type Slot } from './keyed-state.ts';
import { Timetable } from './timetable.ts';

/** A pattern over keyed state. `V` is what it keeps for a key, and `R` what it releases. */
export interface Pattern<In, V, R = never> {
  /** Words for how it keeps its state. State that was kept in another way is refused. */
  readonly form: string;
  /** Whether `--drain` closes all keys, as the end of the input does. */
  readonly closesOnDrain?: boolean;
  /** A number that is kept with the state until the input has ended. */
  mark?: number | undefined;
  /** Without it, all messages have one key. */
  readonly keys: KeyReader | undefined;
  /** Goes before the message's key. If it throws, the message is a bad record. */
  prefixOf?(message: In): string;
  /** If it throws, the message is a bad record, and it must have changed nothing. */
  receive(slot: Slot<V>, message: In, origin: Origin, turn: Turn<R>): void;
  /** The key's due time has come. It must move that on, or clear it. */
  expire(slot: Slot<V>, turn: Turn<R>): void;
  /** The key is about to be forgotten. */
  close?(slot: Slot<V>, turn: Turn<R>): void;
  /** Keys below this are closed although the input goes on. */
  closedBelow?(): string;
  /** The slots are about to be stored. */
  beforeSave?(slots: Iterable<Slot<V>>, turn: Turn<R>): void;
  /** Gives out what was released, once that has committed. */
  deliver?(released: R[], output: StageOutput): Promise<void>;
}

/** One chunk's pass through the stage. */
export interface Turn<R> {
  readonly now: number;
  readonly output: StageOutput;
  /** Stores the item for `deliver`. `bytes` is about how large its messages are. */
  readonly release: (item: R, bytes: number) => void;
  /** Numbers something uniquely among all that the stage has stored. */
  readonly nextNumber: () => number;
}

/** What a stage knows of its state as a whole. It is stored only while there is any. */
interface Totals {
  form: string;
  keys: number;
  held: number;
  numbered: number;
  mark?: number | undefined;
}

const TOTALS = 'totals';
const RELEASED = `${HELD}released/`;

/** Tells the engine that there are messages under keys that may also just remember something. */
const HOLDS_ANY = `${HELD}any`;

/**
 * The operator of a keyed pattern. What a pattern releases commits before it leaves the stage. Which messages a group
 * has may depend on timing, and a later stage must never send two different groups under one idempotency key.
 */
export function keyedOperator<In, V, R>(
  context: StageContext,
  create: () => Pattern<In, V, R> | Promise<Pattern<In, V, R>>,
): OperatorFunction<Chunk<In>, Chunk> {
  let stage: KeyedStage<In, V, R> | undefined;
  return inOrder(context, async (chunk) => (stage ??= await KeyedStage.open(context, await create())).handle(chunk));
}

class KeyedStage<In, V, R> {
  readonly #context: StageContext;
  readonly #pattern: Pattern<In, V, R>;
  readonly #keys: KeyedState<V>;
  /** An item's due time is its serial number, so that what has committed can be told from what has not. */
  readonly #released: Timetable<R>;
  #committed: number;
  #totals: Totals;
  #numbered: number;
  #isClosing = false;
  /** Whether the last chunk left work that was due. Input then waits, or that work could pile up without end. */
  #isBehind = false;

  private constructor(
    context: StageContext,
    pattern: Pattern<In, V, R>,
    totals: Totals,
    keys: KeyedState<V>,
    released: Timetable<R>,
  ) {
    this.#context = context;
    this.#pattern = pattern;
    this.#totals = totals;
    this.#numbered = totals.numbered;
    this.#keys = keys;
    this.#released = released;
    this.#committed = released.serial - 1;
    context.holdInput(() => this.#isBehind);
  }

  static async open<In, V, R>(context: StageContext, pattern: Pattern<In, V, R>): Promise<KeyedStage<In, V, R>> {
    const { form } = pattern;
    const [totals = { form, keys: 0, held: 0, numbered: 0 }] = await context.state.get<Totals>([TOTALS]);
    if (totals.form !== form && totals.keys + totals.held > 0) {
      throw new RefusedError(
        `'${context.id}' has ${totals.form} in the store, but now keeps ${form}. Let the earlier flow release them, or pass --new-instance to start over`,
      );
    }
    pattern.mark = totals.mark;
    const keys = await KeyedState.open<V>(context, totals.keys);
    return new KeyedStage(context, pattern, totals, keys, await Timetable.open(context, RELEASED));
  }

  async handle(chunk: Chunk<In>): Promise<Chunk> {
    const { ledger } = chunk;
    const { ending } = ledger;
    const pattern = this.#pattern;
    const released = this.#released;
    const turn: Turn<R> = {
      now: Math.floor(this.#context.clock.now()),
      output: new StageOutput(this.#context, ledger),
      release: (item, bytes) => released.add(released.serial, item, bytes),
      nextNumber: () => this.#numbered++,
    };

    const committed = this.#committed;
    const ready = (await released.take(ledger, committed)).map(([, item]) => item);
    if (ready.length > 0) await pattern.deliver!(ready, turn.output);
    if (chunk.values.length > 0) await this.#receive(chunk, turn);
    await this.#expire(turn);
    await this.#close(ending, turn);
    released.save(ledger);
    this.#saveTotals(ending, turn.output);

    const last = released.serial - 1;
    ledger.onCommit.push(() => {
      if (last === this.#committed) return;
      this.#committed = last;
      this.#askForChunk();
    });
    this.#isBehind = this.#isClosing || released.nextDue <= committed || this.#keys.nextDue <= turn.now;
    if (this.#isBehind || released.nextDue < Infinity) ledger.ending = undefined;
    this.#askForChunk();
    return turn.output;
  }

  async #receive({ values, origins }: Chunk<In>, turn: Turn<R>): Promise<void> {
    const pattern = this.#pattern;
    const { keys } = pattern;
    const spellings = new Map<number, string>();
    const ids = values.map((message, index) => {
      if (isNote(origins[index]!)) return undefined;
      try {
        const id = keys ? storeKeyOf(keys.encode(message)) : '';
        if (keys?.spelling) spellings.set(index, keys.spelling);
        return (pattern.prefixOf?.(message) ?? '') + id;
      } catch (error) {
        return new Failed(error);
      }
    });
    const slots = await this.#keys.load(ids.filter((id) => typeof id === 'string'));
    let handled = 0;
    for (let index = 0; index < values.length; index++) {
      const id = ids[index];
      const message = values[index]!;
      const origin = origins[index]!;
      if (id === undefined) {
        turn.output.push(message, origin);
        continue;
      }
      try {
        if (id instanceof Failed) throw id.error;
        const slot = slots.get(id)!;
        // Its timer may still wait behind others.
        this.#expireIfDue(slot, turn);
        const spelling = spellings.get(index);
        if (slot.value !== undefined && slot.spelling !== spelling) throw keys!.ambiguityOf(message);
        pattern.receive(slot, message, origin, turn);
        slot.spelling = spelling;
      } catch (error) {
        failMessage(this.#context, turn.output, { message, origin, handled }, error);
      }
      handled++;
    }
    this.#save([...slots.values()], turn);
  }

  async #expire(turn: Turn<R>): Promise<void> {
    const slots = await this.#keys.fired(turn.output.ledger, turn.now);
    for (const slot of slots) this.#expireIfDue(slot, turn);
    this.#save(slots, turn);
  }

  #expireIfDue(slot: Slot<V>, turn: Turn<R>): void {
    while (slot.due !== undefined && slot.due <= turn.now) this.#pattern.expire(slot, turn);
  }

  async #close(ending: Ending | undefined, turn: Turn<R>): Promise<void> {
    const pattern = this.#pattern;
    const closesAll = ending === 'complete' || (ending === 'drained' && pattern.closesOnDrain);
    const bound = closesAll ? ALL_KEYS : (pattern.closedBelow?.() ?? '');
    this.#keys.tidy(turn.output.ledger, turn.now, bound);
    const slots = await this.#keys.sweep(turn.output.ledger, bound);
    for (const slot of slots) {
      pattern.close?.(slot, turn);
      slot.clear();
    }
    this.#save(slots, turn, true);
    this.#isClosing = this.#keys.hasAnyBelow(bound);
  }

  #save(slots: Slot<V>[], turn: Turn<R>, areSwept?: boolean): void {
    if (slots.length === 0) return;
    this.#pattern.beforeSave?.(slots, turn);
    this.#keys.save(turn.output.ledger, slots, areSwept);
  }

  #saveTotals(ending: Ending | undefined, { ledger, counts }: StageOutput): void {
    const { state } = this.#context;
    const before = this.#totals;
    const keys = this.#keys.size;
    const held = before.held + counts.held;
    const numbered = this.#numbered;
    const mark = ending === 'complete' ? undefined : this.#pattern.mark;
    if (keys === before.keys && held === before.held && numbered === before.numbered && mark === before.mark) return;
    this.#totals = { form: this.#pattern.form, keys, held, numbered, mark };
    if (keys + held > 0 || mark !== undefined) state.set(ledger, TOTALS, this.#totals);
    else state.delete(ledger, TOTALS);
    if (held > 0 && before.held === 0) state.set(ledger, HOLDS_ANY, true);
    if (held === 0 && before.held > 0) state.delete(ledger, HOLDS_ANY);
  }

  #askForChunk(): void {
    const due = this.#isClosing || this.#released.nextDue <= this.#committed ? 0 : this.#keys.nextDue;
    this.#context.wakeAt(due === Infinity ? undefined : due);
  }
}
