import { type Chunk, Ledger } from '../core/chunk.ts';
import { decode } from '../core/codec.ts';
import { FatalError, RowsRefusedError } from '../core/errors.ts';
import { keys } from '../core/keyspace.ts';
import type { LanePlan } from '../core/plan.ts';
import { retryDelay } from '../core/retry.ts';
import { homeOf } from '../core/shards.ts';
import { StageOutput } from '../core/stage-output.ts';
import type { Fence } from '../core/store.ts';
import { type Checkpoint, firstCheckpoint } from './checkpoint.ts';
import { type CommitRecord, countRows, mayPutOff, notesEnd, recordAfter, type Standing } from './commit-record.ts';
import { letterKeys, type LetterTally } from './dead-letter.ts';
import { Delivery } from './delivery.ts';
import { BadRecordError, UnhealthyError } from './failure-policy.ts';
import { Outbox } from './outbox.ts';
import { placeOf } from './places.ts';
import { withReplayed } from './replay/with-replayed.ts';
import { RetriedError } from './retries.ts';
import type { RunContext } from './run-context.ts';

/** Commits a lane's chunks, one at a time and in order. */
export class Committer {
  readonly #run: RunContext;
  readonly #lane: LanePlan;
  readonly #fence: Fence;
  readonly #delivery: Delivery | undefined;
  #checkpoint: Checkpoint;
  #tally: LetterTally | undefined;
  /** The chunks that have been expected, until their turn. */
  readonly #waiting: Chunk[] = [];
  /** Where the lane will stand after the commit that is under way, while the next chunk may be prepared on top of that. */
  #underWay: Standing | undefined;
  /** The next chunk's record, if it has been prepared. */
  #next: CommitRecord | undefined;
  /** Refused rows void the next record too, so it is not made early while they keep coming. */
  #hadRefusals = false;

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
    if (!this.#delivery) return;
    this.#delivery.expect(this.#rowsOf(chunk).values);
    this.#waiting.push(chunk);
    this.#prepareNext(this.#delivery);
  }

  async commit(chunk: Chunk): Promise<void> {
    const { ledger } = chunk;
    this.#waiting.shift();
    if (
      !ledger.source &&
      ledger.changes.size === 0 &&
      chunk.values.length === 0 &&
      !notesEnd(this.#run, this.#lane, this.#checkpoint, ledger)
    ) {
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
    /** Where in the chunk the rows come from, once some have been refused. */
    let kept: number[] | undefined;
    for (let attempt = 1; ;) {
      const rows = kept?.map((index) => chunk.values[index]) ?? chunk.values;
      const held = delivery.hasOutbox ? rows.length : 0;
      countRows(chunk, delivery.id, rows.length, held);
      const { changes, ...standing } = this.#next ?? (await this.#record(ledger, held));
      this.#next = undefined;
      const origins = kept?.map((index) => chunk.origins[index]!) ?? chunk.origins;
      const outbox =
        held > 0 ? new Outbox(homeOf(this.#run, this.#lane), delivery.id, { values: rows, origins }) : undefined;
      if (outbox) changes.push(outbox.fill());
      try {
        const committed = delivery.commit(rows, changes, mayPutOff(ledger));
        if (delivery.canPrepareNext && rows.length > 0 && mayPutOff(ledger) && !this.#hadRefusals)
          this.#underWay = standing;
        this.#prepareNext(delivery);
        await committed.finally(() => (this.#underWay = undefined));
        this.#hadRefusals = kept !== undefined;
        this.#announce(ledger, standing);
        return outbox;
      } catch (error) {
        this.#next = undefined;
        this.#hadRefusals = true;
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

  /** Spares the sink its wait for the store between two chunks. */
  #prepareNext(delivery: Delivery): void {
    const [chunk] = this.#waiting;
    const before = this.#underWay;
    if (!chunk || !before) return;
    this.#underWay = undefined;
    const { values, ledger } = chunk;
    if (values.length === 0 || !mayPutOff(ledger) || (ledger.failures.length > 0 && this.#run.admit)) return;
    countRows(chunk, delivery.id, values.length, 0);
    try {
      this.#next = recordAfter(this.#run, this.#lane, before, ledger, 0);
      delivery.prepareNext(this.#next.changes);
    } catch {
      // A chunk that must not commit fails in its turn.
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

  async #record(ledger: Ledger, held: number = 0): Promise<CommitRecord> {
    const record = recordAfter(
      this.#run,
      this.#lane,
      { checkpoint: this.#checkpoint, tally: this.#tally },
      ledger,
      held,
    );
    if (ledger.failures.length > 0) await this.#run.admit?.(record.checkpoint, ledger);
    return record;
  }
}
