import { finalize, pipe } from 'rxjs';
import { type Batch, type Chunk, MAX_CHUNK_BYTES } from '../../core/chunk.ts';
import type { Component, StageContext, StateEntry } from '../../core/component.ts';
import { FatalError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import { after } from '../../core/keyspace.ts';
import { isNote } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import type { Consumers } from '../../throttle/consumers.ts';
import { batchKey, HEAD, type Head, type QueueLink } from './queue-link.ts';

/** Fills the empty chunks of a lane that has no source. A message leaves the queue when its chunk commits. */
export function dequeue(link: QueueLink, consumers: Consumers): Component {
  return {
    kind: 'queue',
    name: link.name,
    holds: true,
    keepsShape: true,
    gauge: () => ({ depth: link.depth, capacity: link.capacity, consumers: consumers.count }),
    operator(context) {
      const taker = new Taker(context, link);
      const following = link.changed.subscribe(() => taker.askForChunk());
      const stopScaling = consumers.follow(
        () => link.depth,
        context.clock,
        (count) => context.log.info({ depth: link.depth, consumers: count }, 'consumers scaled'),
      );
      return pipe(
        inOrder(context, (chunk) => taker.fill(chunk)),
        finalize(() => {
          following.unsubscribe();
          stopScaling();
        }),
      );
    },
  };
}

class Taker {
  readonly #context: StageContext;
  readonly #link: QueueLink;
  /** Ahead of the link's while chunks are in flight. */
  #head: Head | undefined;
  /** The batch at the head, once it has been read. */
  #batch: StateEntry<Batch> | undefined;
  #passedEnding = false;

  constructor(context: StageContext, link: QueueLink) {
    this.#context = context;
    this.#link = link;
  }

  askForChunk(): void {
    const hasNews = !this.#isEmpty || (this.#link.ending !== undefined && !this.#passedEnding);
    if (hasNews) this.#context.wakeAt(0);
  }

  async fill({ ledger }: Chunk): Promise<Chunk> {
    const { state } = this.#context;
    if (!this.#head) await this.#link.load(state);
    const head = (this.#head = { ...(this.#head ?? this.#link.head) });
    const output = new StageOutput(this.#context, ledger);

    const size = this.#context.isHeldBack() ? 0 : ledger.size;
    while (!this.#isEmpty && ledger.taken < size && ledger.bytes < MAX_CHUNK_BYTES) {
      const { key, value: batch, bytes } = (this.#batch ??= await this.#read(head.batch));
      const { length } = batch.values;
      const start = head.offset;
      // Notes take no room, so a group's end stays with its last part.
      for (; head.offset < length; head.offset++) {
        const origin = batch.origins[head.offset]!;
        if (!isNote(origin)) {
          if (ledger.taken === ledger.size) break;
          ledger.taken++;
        }
        output.push(batch.values[head.offset], origin);
      }
      ledger.bytes += (bytes * (head.offset - start)) / length;
      if (head.offset < length) break;
      state.delete(ledger, key);
      this.#batch = undefined;
      head.batch++;
      head.offset = 0;
    }

    if (output.values.length > 0) {
      head.count += ledger.taken;
      output.counts.held -= ledger.taken;
      state.set(ledger, HEAD, head);
      ledger.onCommit.push(() => {
        this.#link.head = head;
        this.#link.changed.next();
      });
    }
    ledger.ending = this.#isEmpty ? this.#link.ending : undefined;
    this.#passedEnding = ledger.ending !== undefined;
    this.#context.wakeAt(this.#isEmpty ? undefined : 0);
    return output;
  }

  get #isEmpty(): boolean {
    return (this.#head ?? this.#link.head).batch >= this.#link.tail.batch;
  }

  async #read(number: number): Promise<StateEntry<Batch>> {
    const key = batchKey(number);
    const [entry] = await this.#context.state.scan<Batch>(key, after(key), 1);
    if (!entry) throw new FatalError(`batch ${number} of the queue '${this.#link.name}' is missing from the store`);
    return entry;
  }
}
