import { type Batch, type Chunk, type Ledger } from '../core/chunk.ts';
import { HELD, type StageContext, type StageState } from '../core/component.ts';
import { sortable } from '../core/keyspace.ts';
import { countMessages, isNote } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';

/** A batch that is taken in parts is written again each time, so batches stay small. */
const BATCH_SIZE = 256;

const COUNTER = 'shelf';

export interface ShelvedBatch extends Batch {
  readonly key: string;
  readonly due: number;
  readonly bytes: number;
}

/** Entries that wait in a stage's state, in order of their due time and then of their arrival. It counts them as held. */
export class Shelf {
  readonly #id: string;
  readonly #state: StageState;
  /** Numbers the batches, and never repeats. */
  #counter: number;

  private constructor({ id, state }: StageContext, counter: number) {
    this.#id = id;
    this.#state = state;
    this.#counter = counter;
  }

  static async open(context: StageContext): Promise<Shelf> {
    const [counter = 0] = await context.state.get<number>([COUNTER]);
    return new Shelf(context, counter);
  }

  /** Every entry must be storable. */
  put(ledger: Ledger, batch: Batch, dueAt: (index: number) => number): void {
    const { length } = batch.values;
    for (let start = 0, end = 1; start < length; start = end++) {
      const due = dueAt(start);
      while (end < length && end - start < BATCH_SIZE && dueAt(end) === due) end++;
      this.#state.set(ledger, `${HELD}${sortable(due)}/${sortable(this.#counter++)}`, slice(batch, start, end));
    }
    if (length === 0) return;
    this.#state.set(ledger, COUNTER, this.#counter);
    ledger.countsOf(this.#id).held += countMessages(batch.origins);
  }

  /** The first batches that are due by `time`. They stay until they are removed. */
  async peek(time: number, limit: number): Promise<ShelvedBatch[]> {
    const entries = await this.#state.scan<Batch>(HELD, HELD + sortable(time + 1), limit);
    return entries.map(({ key, value, bytes }) => ({
      values: value.values,
      origins: value.origins,
      key,
      bytes,
      due: parseInt(key.slice(HELD.length), 10),
    }));
  }

  /** Removes the batch's first `count` entries. */
  remove(ledger: Ledger, batch: ShelvedBatch, count: number): void {
    if (count === batch.values.length) this.#state.delete(ledger, batch.key);
    else this.#state.set(ledger, batch.key, slice(batch, count));
    ledger.countsOf(this.#id).held -= countMessages(batch.origins.slice(0, count));
  }
}

export function slice({ values, origins }: Batch, start: number, end?: number): Batch {
  return { values: values.slice(start, end), origins: origins.slice(start, end) };
}

/** The chunk's entries that can be stored. The others fail as bad records. */
export function storable(context: StageContext, { values, origins, ledger }: Chunk): Batch {
  const kept = new StageOutput(context, ledger);
  let handled = 0;
  for (let index = 0; index < values.length; index++) {
    kept.pushStorable(values[index], origins[index]!, handled);
    if (!isNote(origins[index]!)) handled++;
  }
  return kept;
}
