import { type Batch, type Chunk, type Ledger } from '../core/chunk.ts';
import { HELD, type StageContext, type StageState } from '../core/component.ts';
import { after, entriesIn, sortable } from '../core/keyspace.ts';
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
  /** No key is below it, so a scan needn't pass over batches whose removal has not committed yet. */
  #floor = HELD;

  private constructor({ id, state }: StageContext, counter: number) {
    this.#id = id;
    this.#state = state;
    this.#counter = counter;
  }

  static async open(context: StageContext): Promise<Shelf> {
    const [counter = 0] = await context.state.get<number>([COUNTER]);
    return new Shelf(context, counter);
  }

  /** Takes batches by their due times. Every entry must be storable. */
  put(ledger: Ledger, batches: Iterable<readonly [due: number, batch: Batch]>): void {
    const before = this.#counter;
    for (const [due, batch] of batches) {
      for (let start = 0; start < batch.values.length; start += BATCH_SIZE) {
        const key = `${HELD}${sortable(due)}/${sortable(this.#counter++)}`;
        this.#state.set(ledger, key, slice(batch, start, start + BATCH_SIZE));
        if (key < this.#floor) this.#floor = key;
      }
      ledger.countsOf(this.#id).held += countMessages(batch.origins);
    }
    if (this.#counter > before) this.#state.set(ledger, COUNTER, this.#counter);
  }

  /** The first batches that are due by `time`. They stay until they are removed. */
  async peek(time: number, limit: number): Promise<ShelvedBatch[]> {
    const entries = await this.#state.scan<Batch>(this.#floor, HELD + sortable(time + 1), limit);
    return entries.map(({ key, value, bytes }) => ({
      values: value.values,
      origins: value.origins,
      key,
      bytes,
      due: parseInt(key.slice(HELD.length), 10),
    }));
  }

  async *all(): AsyncGenerator<Batch> {
    for await (const { value } of entriesIn<Batch>(this.#state, HELD, 1)) yield value;
  }

  /** Removes the first `count` entries of the batch, which must be the first on the shelf. */
  remove(ledger: Ledger, batch: ShelvedBatch, count: number): void {
    this.#floor = count === batch.values.length ? after(batch.key) : batch.key;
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
