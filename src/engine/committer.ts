import { type Chunk, Ledger } from '../core/chunk.ts';
import { decode, encode } from '../core/codec.ts';
import { addCounts, noCounts } from '../core/counts.ts';
import { FatalError, RowsRefusedError } from '../core/errors.ts';
import { keys } from '../core/keyspace.ts';
import type { LanePlan } from '../core/plan.ts';
import { retryDelay } from '../core/retry.ts';
import { homeOf } from '../core/shards.ts';
import { StageOutput } from '../core/stage-output.ts';
import type { Fence } from '../core/store.ts';
import { type Checkpoint, firstCheckpoint } from './checkpoint.ts';
import { letterKeys, type LetterTally } from './dead-letter.ts';
import { type Change, Delivery } from './delivery.ts';
import { BadRecordError, UnhealthyError } from './failure-policy.ts';
import { lettersOf } from './lane-letters.ts';
import { Outbox } from './outbox.ts';
import { placeOf } from './places.ts';
import { withReplayed } from './replay/with-replayed.ts';
import { RetriedError } from './retries.ts';
import type { RunContext } from './run-context.ts';

/** Where a lane stands after a chunk. */
interface Standing {
  checkpoint: Checkpoint;
  tally: LetterTally | undefined;
}

/** Commits a lane's chunks, one at a time and in order. */
export class Committer {
  readonly #run: RunContext;
  readonly #lane: LanePlan;
  readonly #fence: Fence;
  readonly #delivery: Delivery | undefined;
  #checkpoint: Checkpoint;
  #tally: LetterTally | undefined;

  private constructor(
    run: RunContext,
    lane: LanePlan,
    fence: Fence,
    delivery: Delivery | undefined,
    { checkpoint, tally }: Standing,
  ) {
    this.#run = run;
    this.#lane = lane;
    this.#fence = fence;
    this.#delivery = delivery;
    this.#checkpoint = checkpoint;
    this.#tally = tally;
    run.checkpoints.set(checkpoint.lane, checkpoint);
    run.policy.reset(checkpoint);
  }

  /** Finds where the lane stands. The fence's token must be new. */
  static async recover(run: RunContext, lane: LanePlan, fence: Fence, signal: AbortSignal): Promise<Committer> {
    const isBlank = run.blankLanes.delete(lane.name);
    const start = { signal, gauge: run.gauge.laneOf(lane), isBlank };
    const delivery =
      lane.output && (await Delivery.recover(homeOf(run, lane), fence, lane.destination!.id, lane.output, start));
    try {
      const prefixes = [keys.checkpoints(run.instance), letterKeys.tallies(run.job, run.instance)];
      const stored = isBlank ? [] : await run.store.state.get(prefixes.map((prefix) => prefix + lane.name));
      const [checkpoint = firstCheckpoint(lane.name), tally] = stored.map((text) => text && decode(text)) as [
        Checkpoint?,
        LetterTally?,
      ];
      const committer = new Committer(run, lane, fence, delivery, { checkpoint, tally });
      const outbox = delivery?.hasOutbox && (await Outbox.load(homeOf(run, lane), delivery.id));
      if (outbox) await committer.#deliver(delivery, outbox);
      return committer;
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
  expect(chunk: Chunk): void {
    if (this.#delivery) this.#delivery.expect(this.#rowsOf(chunk).values);
  }

  async commit(chunk: Chunk): Promise<void> {
    const { ledger } = chunk;
    if (!ledger.source && ledger.changes.size === 0 && chunk.values.length === 0 && !this.#notesEnd(ledger)) {
      await this.#delivery?.apply();
      this.#announce(ledger);
    } else if (this.#delivery) {
      const outbox = await this.#commitWithSink(this.#delivery, this.#rowsOf(chunk));
      if (outbox) await this.#deliver(this.#delivery, outbox);
    } else {
      const { changes, ...standing } = await this.#record(ledger);
      await this.#run.store.lanes.commit(this.#fence, { changes, results: ledger.results });
      this.#announce(ledger, standing);
    }
  }

  async close(complete: boolean): Promise<void> {
    await this.#delivery?.close(complete);
  }

  /** Adds the rows that are replayed at the sink. The chunk keeps them, as a sink must get the list that it was told of. */
  #rowsOf(chunk: Chunk): Chunk {
    const entering = chunk.ledger.replay?.entering;
    const { id } = this.#delivery!;
    if (entering?.has(id)) Object.assign(chunk, withReplayed(chunk, entering, id));
    entering?.delete(id);
    return chunk;
  }

  /** A stage that begins a lane may act on the end of its input, as a sort does. A queue takes more at any time. */
  #notesEnd({ ending }: Ledger): boolean {
    if (ending !== 'complete' || !this.#lane.input || this.#checkpoint.hasEnded) return false;
    return this.#run.plan.lanes.some(({ input, stages }) => !input && stages[0]!.component.kind !== 'queue');
  }

  /** Makes known what has committed. */
  #announce(ledger: Ledger, standing?: Standing): void {
    const checkpoint = (this.#checkpoint = standing?.checkpoint ?? this.#checkpoint);
    this.#tally = standing?.tally ?? this.#tally;
    this.#run.checkpoints.set(checkpoint.lane, checkpoint);
    for (const notify of ledger.onCommit) notify();
    const [first] = ledger.deadLetters;
    if (first)
      this.#run.log.warn(
        { count: ledger.deadLetters.length, stage: first.stage, place: first.place },
        `dead letter: ${first.error.message}`,
      );
  }

  async #commitWithSink(delivery: Delivery, chunk: Chunk): Promise<Outbox | undefined> {
    const { ledger } = chunk;
    const counts = ledger.countsOf(delivery.id);
    /** Where in the chunk the rows come from, once some have been refused. */
    let kept: number[] | undefined;
    for (let attempt = 1; ;) {
      const rows = kept?.map((index) => chunk.values[index]) ?? chunk.values;
      const held = delivery.hasOutbox ? rows.length : 0;
      counts.in = chunk.values.length - counts.created - held;
      counts.out = rows.length - held;
      const { changes, ...standing } = await this.#record(ledger, held);
      const origins = kept?.map((index) => chunk.origins[index]!) ?? chunk.origins;
      const outbox =
        held > 0 ? new Outbox(homeOf(this.#run, this.#lane), delivery.id, { values: rows, origins }) : undefined;
      if (outbox) changes.push(outbox.fill());
      // A record that changes no state is read by nothing in the lane but recovery, which would apply it first.
      const mayPutOff = !ledger.ending && ledger.changes.size === 0;
      try {
        await delivery.commit(rows, changes, mayPutOff);
        this.#announce(ledger, standing);
        return outbox;
      } catch (error) {
        const { retry } = this.#lane.output!;
        if (!(error instanceof RowsRefusedError)) throw RetriedError.wrap(error, retry);
        const wait = error.rows
          .map((row) => retryDelay(retry, attempt, row.error))
          .find((delay) => delay !== undefined);
        if (wait !== undefined) {
          attempt++;
          const { outages, stopping, gauge } = this.#run;
          await outages.pause(
            `waiting to write again: ${error.message}`,
            wait,
            stopping,
            gauge.laneOf(this.#lane).trouble,
          );
          continue;
        }
        kept = this.#withoutRefused(chunk, kept ?? [...rows.keys()], error);
      }
    }
  }

  async #deliver(delivery: Delivery, outbox: Outbox): Promise<void> {
    const { values, origins } = outbox.messages;
    try {
      for await (const { count, refusal } of delivery.deliver(outbox.settled)) {
        const ledger = new Ledger(0);
        const output = this.#outputOf(ledger);
        output.counts.in = count;
        output.counts.out = refusal ? 0 : count;
        for (let index = 0; refusal && index < count; index++)
          output.fail(values[outbox.settled + index], origins[outbox.settled + index]!, refusal.error, index);
        const { changes, ...standing } = await this.#record(ledger, -count);
        await delivery.settle([...changes, ...outbox.settle(count)], outbox.isEmpty);
        this.#announce(ledger, standing);
      }
    } catch (error) {
      if (!(error instanceof BadRecordError) || error instanceof UnhealthyError) throw error;
      throw new BadRecordError(
        error.fault,
        'The request is already in the store. Run again to send it once more, or let it become a dead letter with a higher skip: { limit }',
      );
    }
    if (!outbox.isEmpty) throw new FatalError('the sink has not reported on all the rows that it was to deliver');
  }

  #outputOf(ledger: Ledger): StageOutput {
    return new StageOutput(
      { id: this.#delivery!.id, isAggregated: () => false, placeOf: (origin) => placeOf(this.#run.plan, origin) },
      ledger,
    );
  }

  #withoutRefused({ values, origins, ledger }: Chunk, offered: number[], { rows }: RowsRefusedError): number[] {
    const errors = new Map(rows.map(({ index, error }) => [offered[index], error]));
    const kept = offered.filter((index) => !errors.has(index));
    if (kept.length === offered.length)
      throw new FatalError('the sink refused rows without naming any that it was given');
    const output = this.#outputOf(ledger);
    for (const index of offered)
      if (errors.has(index)) output.fail(values[index], origins[index]!, errors.get(index), index);
    return kept;
  }

  /**
   * The chunk's commit record. Throws if its bad records are more than the job allows. `held` is how the outbox grows.
   * That is kept out of the ledger, where it would look like messages that were handled well.
   */
  async #record(ledger: Ledger, held: number = 0): Promise<Standing & { changes: Change[] }> {
    const { policy, instance } = this.#run;
    const { input, destination } = this.#lane;
    const last = this.#checkpoint;
    const counts = addCounts(last.counts, Object.fromEntries(ledger.counts));
    const checkpoint: Checkpoint = {
      ...last,
      ...policy.admit(last, ledger),
      counts: held === 0 ? counts : addCounts(counts, { [destination!.id]: { ...noCounts(), in: held, held } }),
      deadLetters: last.deadLetters + ledger.deadLetters.length,
      ...(destination &&
        (held || ledger.counts.get(destination.id)?.out) && {
          destinations: { ...last.destinations, [destination.id]: destination.identity },
        }),
      ...(this.#notesEnd(ledger) && { hasEnded: true }),
      ...(ledger.source && { source: { identity: input!.source.identity, ...ledger.source } }),
    };
    if (ledger.failures.length > 0) await this.#run.admit?.(checkpoint, ledger);
    const letters = lettersOf(this.#run, last.lane, ledger, this.#tally);
    const changes: Change[] = [
      ...ledger.changes,
      ...(letters?.changes ?? []),
      [keys.checkpoints(instance) + last.lane, encode(checkpoint)],
    ];
    return { checkpoint, tally: letters?.tally, changes };
  }
}
