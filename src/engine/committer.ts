import type { Chunk, Ledger } from '../core/chunk.ts';
import { encode } from '../core/codec.ts';
import { addCounts, WRITE } from '../core/counts.ts';
import { FatalError, RowsRefusedError } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { LanePlan } from '../core/plan.ts';
import { StageOutput } from '../core/stage-output.ts';
import type { Fence } from '../core/store.ts';
import { type Checkpoint, firstCheckpoint } from './checkpoint.ts';
import { deadLetterEntries } from './dead-letter.ts';
import { type Change, Delivery } from './delivery.ts';
import type { RunContext } from './run-context.ts';
import { placeOf } from './stage-context.ts';

/** Commits a lane's chunks, one at a time and in order. */
export class Committer {
  readonly #run: RunContext;
  readonly #fence: Fence;
  readonly #delivery: Delivery | undefined;
  #checkpoint: Checkpoint;

  private constructor(run: RunContext, fence: Fence, delivery: Delivery | undefined, checkpoint: Checkpoint) {
    this.#run = run;
    this.#fence = fence;
    this.#delivery = delivery;
    this.#checkpoint = checkpoint;
    run.checkpoints.set(checkpoint.lane, checkpoint);
    run.policy.reset(checkpoint);
  }

  /** Finds where the lane stands. The fence's token must be new. */
  static async recover(run: RunContext, lane: LanePlan, fence: Fence, signal: AbortSignal): Promise<Committer> {
    const delivery = lane.output && (await Delivery.recover(run, fence, lane.output, signal));
    try {
      const checkpoint = await getValue<Checkpoint>(run.store.state, keys.checkpoints(run.instance) + lane.name);
      return new Committer(run, fence, delivery, checkpoint ?? firstCheckpoint(lane.name));
    } catch (error) {
      await delivery?.close(false);
      throw error;
    }
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint;
  }

  /** Whether the store has yet to apply the last chunk, which it does with the next one, even an empty one. */
  get hasPutOff(): boolean {
    return this.#delivery?.hasPutOff ?? false;
  }

  /** Lets the sink start on a chunk that waits for its turn. */
  expect({ values }: Chunk): void {
    this.#delivery?.expect(values);
  }

  async commit(chunk: Chunk): Promise<void> {
    const { ledger } = chunk;
    if (!ledger.source && ledger.changes.size === 0 && chunk.values.length === 0) {
      await this.#delivery?.apply();
    } else {
      this.#checkpoint = await (this.#delivery
        ? this.#commitWithSink(this.#delivery, chunk)
        : this.#commitInStore(ledger));
      this.#run.checkpoints.set(this.#checkpoint.lane, this.#checkpoint);
    }
    for (const notify of ledger.onCommit) notify();
    const [first] = ledger.deadLetters;
    if (first)
      this.#run.log.warn(
        { count: ledger.deadLetters.length, stage: first.stage, place: first.place },
        `dead letter: ${first.error.message}`,
      );
  }

  async close(complete: boolean): Promise<void> {
    await this.#delivery?.close(complete);
  }

  async #commitInStore(ledger: Ledger): Promise<Checkpoint> {
    const { checkpoint, changes } = this.#record(ledger);
    await this.#run.store.lanes.commit(this.#fence, { changes, results: ledger.results });
    return checkpoint;
  }

  async #commitWithSink(delivery: Delivery, chunk: Chunk): Promise<Checkpoint> {
    const { ledger } = chunk;
    const counts = ledger.countsOf(WRITE);
    counts.in = chunk.values.length;
    /** Where in the chunk the rows come from, once some have been refused. */
    let kept: number[] | undefined;
    for (;;) {
      const rows = kept?.map((index) => chunk.values[index]) ?? chunk.values;
      counts.out = rows.length;
      const { checkpoint, changes } = this.#record(ledger);
      // A record that only moves the checkpoint is read by nothing but recovery, which would apply it first.
      const mayPutOff = !ledger.ending && ledger.changes.size + ledger.deadLetters.length === 0;
      try {
        await delivery.commit(rows, changes, mayPutOff);
        return checkpoint;
      } catch (error) {
        if (!(error instanceof RowsRefusedError)) throw error;
        kept = this.#withoutRefused(chunk, kept ?? [...rows.keys()], error);
      }
    }
  }

  #withoutRefused({ values, origins, ledger }: Chunk, offered: number[], { rows }: RowsRefusedError): number[] {
    const errors = new Map(rows.map(({ index, error }) => [offered[index], error]));
    const kept = offered.filter((index) => !errors.has(index));
    if (kept.length === offered.length)
      throw new FatalError('the sink refused rows without naming any that it was given');
    const output = new StageOutput(
      { id: WRITE, isAggregated: () => false, placeOf: (origin) => placeOf(this.#run, origin) },
      ledger,
    );
    for (const index of offered)
      if (errors.has(index)) output.fail(values[index], origins[index]!, errors.get(index), index);
    return kept;
  }

  /** The chunk's commit record. Throws if its bad records are more than the job allows. */
  #record(ledger: Ledger): { checkpoint: Checkpoint; changes: Change[] } {
    const { plan, policy, job, instance, clock } = this.#run;
    const last = this.#checkpoint;
    const checkpoint: Checkpoint = {
      ...last,
      ...policy.admit(last, ledger),
      counts: addCounts(last.counts, Object.fromEntries(ledger.counts)),
      deadLetters: last.deadLetters + ledger.deadLetters.length,
      ...(ledger.counts.get(WRITE)?.out && { destination: plan.destination }),
      ...(ledger.source && { source: { identity: plan.input.source.identity, ...ledger.source } }),
    };
    const changes: Change[] = [
      ...ledger.changes,
      ...deadLetterEntries(ledger.deadLetters, job, instance, clock.now()),
      [keys.checkpoints(instance) + last.lane, encode(checkpoint)],
    ];
    return { checkpoint, changes };
  }
}
