import { type Batch, type Ledger, slice } from '../../core/chunk.ts';
import { HELD, type StageContext, type StageState } from '../../core/component.ts';
import { after, entriesIn, sortable, withPrefix } from '../../core/keyspace.ts';
import { countMessages } from '../../core/origin.ts';

/** A batch that is taken in parts is written again each time, so batches stay small. */
const BATCH_SIZE = 256;

const COUNTER = 'backlog';

export interface StoredBatch extends Batch {
  readonly key: string;
}

/** Entries that wait for their turn in a stage's state, in the order of their arrival. It counts them as held. */
export class Backlog {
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

  static async open(context: StageContext): Promise<Backlog> {
    const [counter = 0] = await context.state.get<number>([COUNTER]);
    return new Backlog(context, counter);
  }

  /** Every entry must be storable. */
  put(ledger: Ledger, batch: Batch): void {
    if (batch.values.length === 0) return;
    for (let start = 0; start < batch.values.length; start += BATCH_SIZE)
      this.#state.set(ledger, HELD + sortable(this.#counter++), slice(batch, start, start + BATCH_SIZE));
    ledger.countsOf(this.#id).held += countMessages(batch.origins);
    this.#state.set(ledger, COUNTER, this.#counter);
  }

  /** It stays until it is removed. */
  async first(): Promise<StoredBatch | undefined> {
    const [entry] = await this.#state.scan<Batch>(this.#floor, withPrefix(HELD).to, 1);
    return entry && { ...entry.value, key: entry.key };
  }

  async *all(): AsyncGenerator<Batch> {
    for await (const { value } of entriesIn<Batch>(this.#state, HELD, 1)) yield value;
  }

  /** Removes `count` entries from the front of the first batch. */
  remove(ledger: Ledger, batch: StoredBatch, count: number): void {
    this.#floor = count === batch.values.length ? after(batch.key) : batch.key;
    if (count === batch.values.length) this.#state.delete(ledger, batch.key);
    else this.#state.set(ledger, batch.key, slice(batch, count));
    ledger.countsOf(this.#id).held -= countMessages(batch.origins.slice(0, count));
  }
}
