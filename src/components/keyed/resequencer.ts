import { approximateSize } from '../../core/approximate-size.ts';
import { HELD, type StageContext } from '../../core/component.ts';
import { RecordError } from '../../core/errors.ts';
import type { Origin } from '../../core/origin.ts';
import { show } from '../../core/show.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import type { KeyReader } from '../key-order.ts';
import { answerOf, checkStorable } from '../user-code.ts';
import type { Pattern, Turn } from './keyed-stage.ts';
import type { Slot } from './keyed-state.ts';
import { checkRoom, include, includes, type Ranges, sequenceNumber } from './ranges.ts';

export interface SequenceRules {
  sequence: (message: unknown) => unknown;
  first: number;
  timeout: number | undefined;
  late: 'fail' | 'pass' | 'filter';
  remember: number | undefined;
}

interface Sequence {
  /** Names its rows. A key that was forgotten gets a new one, as its released rows may still be there. */
  id: number;
  next: number;
  /** The numbers of the messages that wait, each in a row of its own. */
  waiting: Ranges;
  /** At each time, all gaps below the number are given up. Both rise. */
  deadlines: [time: number, number: number][];
  /** The size of the largest that waits. */
  bytes: number;
}

type Entry = [message: unknown, origin: Origin];

/** A message, or the rows of some that waited. */
type Released = Entry | { id: number; first: number; last: number };

/** A long run leaves in pieces of at most this size. */
const PIECE = { messages: 64, bytes: 64 * 1024 };

/** What a row counts for at least, which bounds how many a chunk reads. */
const ROW_BYTES = 400;

/** The pattern behind `resequence`. */
export class Resequencer implements Pattern<unknown, Sequence, Released> {
  readonly form = 'sequences';
  readonly keys: KeyReader;
  readonly #context: StageContext;
  readonly #rules: SequenceRules;
  /** By row, the messages that have begun to wait in this chunk. Most leave before they would be stored. */
  readonly #fresh = new Map<string, Entry>();

  constructor(context: StageContext, keys: KeyReader, rules: SequenceRules) {
    this.#context = context;
    this.keys = keys;
    this.#rules = rules;
  }

  receive(slot: Slot<Sequence>, message: unknown, origin: Origin, turn: Turn<Released>): void {
    const { sequence, first, timeout, late } = this.#rules;
    const number = sequenceNumber(answerOf('sequence', sequence(message)));
    const state = slot.value ?? { id: turn.nextNumber(), next: first, waiting: [], deadlines: [], bytes: 0 };
    const isLate = number < state.next || includes(state.waiting, number);
    if (isLate && late === 'filter') return turn.output.filter(origin);
    if (isLate && late === 'fail') throw this.#lateError(message, number, state);
    checkStorable(message);
    if (!isLate && number > state.next) checkRoom(state.waiting, number);

    const bytes = approximateSize(message);
    turn.output.counts.held++;
    if (isLate || number === state.next) {
      turn.release([message, origin], bytes);
      if (!isLate) this.#releaseUpTo(++state.next, state, turn);
    } else {
      include(state.waiting, number);
      this.#fresh.set(rowOf(state.id, number), [message, origin]);
      state.bytes = Math.max(state.bytes, bytes);
      if (timeout !== undefined) addDeadline(state, turn.now + Math.ceil(timeout), number);
    }
    slot.value = state;
    this.#schedule(slot, state, turn.now);
  }

  expire(slot: Slot<Sequence>, turn: Turn<Released>): void {
    const state = slot.value!;
    const [deadline] = state.deadlines;
    if (!deadline) return slot.clear();
    this.#context.log.info({ from: state.next, to: deadline[1] }, 'gave up the gaps in a sequence');
    this.#releaseUpTo(deadline[1], state, turn);
    this.#schedule(slot, state, turn.now);
  }

  close({ value }: Slot<Sequence>, turn: Turn<Released>): void {
    this.#releaseUpTo(Infinity, value!, turn);
  }

  beforeSave(_slots: Iterable<Slot<Sequence>>, { output }: Turn<Released>): void {
    for (const [row, entry] of this.#fresh) this.#context.state.set(output.ledger, row, entry);
    this.#fresh.clear();
  }

  async deliver(released: Released[], output: StageOutput): Promise<void> {
    const { state } = this.#context;
    const items = released.flatMap((item): (Entry | string)[] =>
      Array.isArray(item)
        ? [item]
        : Array.from({ length: item.last - item.first + 1 }, (_, at) => rowOf(item.id, item.first + at)),
    );
    const rows = items.filter((item) => typeof item === 'string');
    const stored = await state.get<Entry>(rows);
    for (const row of rows) state.delete(output.ledger, row);
    let next = 0;
    for (const item of items) output.push(...(typeof item === 'string' ? stored[next++]! : item));
    output.counts.held -= items.length;
    output.ledger.taken = Math.max(output.ledger.taken, items.length);
  }

  /** Releases each run that starts at the number or below. */
  #releaseUpTo(number: number, state: Sequence, turn: Turn<Released>): void {
    const { waiting } = state;
    let at = 0;
    for (; waiting[at]! <= number; at += 2) {
      this.#releaseRun(state, waiting[at]!, waiting[at + 1]!, turn);
      state.next = waiting[at + 1]! + 1;
    }
    if (at === 0) return;
    waiting.splice(0, at);
    state.deadlines = state.deadlines.filter(([, last]) => last >= state.next);
    if (waiting.length === 0) state.bytes = 0;
  }

  #releaseRun({ id, bytes: bytesEach }: Sequence, from: number, to: number, turn: Turn<Released>): void {
    const most = Math.max(1, Math.min(PIECE.messages, Math.floor(PIECE.bytes / bytesEach)));
    for (let first = from, last = from; first <= to; first = ++last) {
      const entry = this.#fresh.get(rowOf(id, first));
      if (entry) this.#fresh.delete(rowOf(id, first));
      else while (last < to && last - first + 1 < most && !this.#fresh.has(rowOf(id, last + 1))) last++;
      turn.release(
        entry ?? { id, first, last },
        entry ? bytesEach : (last - first + 1) * Math.max(bytesEach, ROW_BYTES),
      );
    }
  }

  #schedule(slot: Slot<Sequence>, { waiting, deadlines }: Sequence, now: number): void {
    const { remember } = this.#rules;
    slot.due = waiting.length > 0 || remember === undefined ? deadlines[0]?.[0] : now + Math.ceil(remember);
  }

  #lateError(message: unknown, number: number, { next }: Sequence): RecordError {
    const { first } = this.#rules;
    const why =
      number < first
        ? `is below the first, which is ${first}. Set first`
        : `${number < next ? `is late or a repeat: the next is ${next}` : 'is a repeat'}. To allow that, set late to 'pass' or 'filter'`;
    return new RecordError(`number ${number} of the key ${show(this.keys.valueOf(message))} ${why}`);
  }
}

/** Only a new highest number adds one, because an earlier deadline for a higher number covers a lower. */
function addDeadline({ deadlines }: Sequence, time: number, number: number): void {
  const last = deadlines.at(-1);
  if (last && last[1] > number) return;
  if (last && last[0] >= time) last[1] = number;
  else deadlines.push([time, number]);
}

function rowOf(id: number, number: number): string {
  return `${HELD}waiting/${id}/${number}`;
}
