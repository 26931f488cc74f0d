import { hash } from 'node:crypto';
import type { Settled, SinkContext, Writer } from '../core/channel.ts';
import { encode } from '../core/codec.ts';
import { WRITE } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { isPolling, type Output } from '../core/plan.ts';
import type { Fence } from '../core/store.ts';
import type { LaneGauge } from '../telemetry/lane-gauge.ts';
import type { RunContext } from './run-context.ts';

export type Change = readonly [key: string, value: string | undefined];

/** What the store knows that the sink has. */
export interface Delivered {
  sequence: number;
  receipt?: unknown;
  /** Set once the sink is known to have acted on the receipt. */
  isShown?: boolean;
}

const NONE_DELIVERED: Readonly<Delivered> = { sequence: 0 };

/**
 * Makes a chunk's rows in an outside sink, and its changes in the store, take effect together.
 *
 * With a marker: (1) the store keeps the changes as prepared, (2) the sink commits the rows and the marker, and
 * (3) the store applies the changes. After a crash the marker tells whether step 2 happened.
 * Step 1 of the next chunk may overlap step 2, so two records can be prepared. Each ends with its sequence.
 * With receipts there is no step 1: the sink shows nothing until step 3 has stored the receipt.
 */
export class Delivery {
  /** The sink's id. */
  readonly id: string;
  /** Names what is kept of its commits. */
  readonly #name: string;
  readonly #run: RunContext;
  readonly #fence: Fence;
  readonly #writer: Writer<unknown>;
  readonly #gauge: LaneGauge | undefined;
  #sequence: number;
  #receipt: unknown;
  /** The changes of the chunks that follow `#sequence`, which the store has as prepared once `#stored` resolves. */
  #prepared: (readonly Change[])[] = [];
  /** The changes of chunks that the sink has committed, until the store has them. */
  #unapplied: Change[] = [];
  /** Each commit of the store relies on the one before, so after a failure there is none: recovery finds out what became of it. */
  #stored: Promise<void> = Promise.resolve();

  private constructor(
    run: RunContext,
    fence: Fence,
    id: string,
    writer: Writer<unknown>,
    { sequence, receipt }: Delivered,
    gauge: LaneGauge | undefined,
  ) {
    this.id = id;
    this.#name = deliveryNameOf(run, id);
    this.#run = run;
    this.#fence = fence;
    this.#writer = writer;
    this.#gauge = gauge;
    this.#sequence = sequence;
    this.#receipt = receipt;
  }

  /** Opens the sink, and applies or drops what a crash left prepared. The fence's token must be new. */
  static async recover(
    run: RunContext,
    fence: Fence,
    id: string,
    { sink, columns, findColumns }: Output,
    { signal, gauge, isBlank }: { signal: AbortSignal; gauge?: LaneGauge; isBlank?: boolean },
  ): Promise<Delivery> {
    const { store, instance, log } = run;
    const name = deliveryNameOf(run, id);
    const { sequence, receipt } = isBlank ? NONE_DELIVERED : await loadDelivered(run, name);
    const prepared = isBlank ? undefined : await getValue<Change[]>(store.state, keys.prepared(instance, name));
    // Opening raises the marker's token, so the marker found can no longer move.
    const polling = isPolling(run.plan);
    const writer = await sink.openWriter({
      token: fence.token,
      ...markerOf(run, name),
      afterTakeover: run.owner.wasTakenOver,
      receipt,
      columns,
      findColumns: findColumns && (() => findColumns({ polling, log, shared: run.shared, signal })),
      polling,
      log,
      shared: run.shared,
      waits: run.gauge.sinkOf(id),
      signal,
    });
    try {
      const found = writer.marker ?? sequence;
      const ends = prepared?.flatMap(([key], at) => (key === keys.delivery(instance, name) ? at + 1 : [])) ?? [];
      const committed = found === sequence ? 0 : ends[found - sequence - 1];
      if (committed === undefined) throw disagreement(sink.identity, found, store.location, sequence);
      if (prepared)
        await store.lanes.commit(fence, {
          changes: [...prepared.slice(0, committed), [keys.prepared(instance, name), undefined]],
        });
      return new Delivery(run, fence, id, writer, { sequence: found, receipt }, gauge);
    } catch (error) {
      await writer.close(false);
      throw error;
    }
  }

  /**
   * If the sink refuses rows, nothing has taken effect, and the call may be repeated with other rows and changes.
   * With `mayPutOff`, step 3 shares a transaction with the next chunk's step 1.
   */
  async commit(rows: unknown[], changes: readonly Change[], mayPutOff: boolean): Promise<void> {
    const isPrepared = this.#prepared[0] === changes;
    if (!isPrepared) this.#prepared = rows.length > 0 && this.#hasMarker ? [changes] : [];
    if (rows.length === 0) return this.#store(changes);
    if (this.#hasMarker) await this.#waitFor(isPrepared ? this.#stored : this.#send([]));

    const sequence = this.#sequence + 1;
    const receipt = await this.#writer.commit(rows, sequence);
    this.#sequence = sequence;
    this.#prepared.shift();
    if (this.hasOutbox) this.#receipt = receipt;
    this.#unapplied = [...this.#unapplied, ...changes, this.#delivered({ sequence, receipt })];
    if (this.#canPutOff && mayPutOff) return;
    await this.apply();
    await this.#writer.committed?.(receipt);
    if (this.#writer.shorten)
      this.#unapplied = [this.#delivered({ sequence, receipt: this.#writer.shorten(receipt), isShown: true })];
  }

  /** Only a writer that starts on chunks early gains by it, and not one whose commit keeps the store out. */
  get canPrepareNext(): boolean {
    return this.#canPutOff && this.#writer.expect !== undefined && this.#writer.locks !== this.#run.store.location;
  }

  /** Step 1 of the chunk after the one that `commit` is at. It holds if the next call of that is given this same list. */
  prepareNext(changes: readonly Change[]): void {
    this.#prepared.push(changes);
    // A failure is met by the next call that needs the store.
    this.#send([]).catch(() => {});
  }

  get hasOutbox(): boolean {
    return this.#writer.deliver !== undefined;
  }

  /** Sends what the last receipt holds. */
  deliver(from: number): AsyncIterable<Settled> {
    return this.#writer.deliver!(this.#receipt, from);
  }

  /** Stores how far `deliver` has got. The receipt goes with the last of its rows. */
  settle(changes: readonly Change[], isLast: boolean): Promise<void> {
    return this.#store(isLast ? [...changes, this.#delivered({ sequence: this.#sequence })] : changes);
  }

  expect(rows: unknown[]): void {
    if (rows.length > 0) this.#writer.expect?.(rows);
  }

  get hasPutOff(): boolean {
    return this.#unapplied.length > 0;
  }

  /** Does a step 3 that was put off. */
  async apply(): Promise<void> {
    // If a power cut takes it back, recovery does it again from the prepared record and the marker.
    if (this.hasPutOff) await this.#waitFor(this.#send([], this.#canPutOff));
  }

  async close(complete: boolean): Promise<void> {
    await this.apply().finally(() => this.#writer.close(complete));
  }

  get #hasMarker(): boolean {
    return this.#writer.marker !== undefined;
  }

  get #canPutOff(): boolean {
    return this.#hasMarker && !this.#writer.committed;
  }

  #delivered(delivered: Delivered): Change {
    return [keys.delivery(this.#run.instance, this.#name), encode(delivered)];
  }

  #store(changes: readonly Change[]): Promise<void> {
    return this.#waitFor(this.#send(changes));
  }

  #waitFor(stored: Promise<void>): Promise<void> {
    return this.#gauge?.storing(stored) ?? stored;
  }

  /** Brings the store up to date with what is applied and prepared, in one commit with these changes. */
  #send(changes: readonly Change[], isFleeting: boolean = false): Promise<void> {
    const { store, instance } = this.#run;
    const all = [...this.#unapplied.splice(0), ...changes];
    const records = this.#prepared.flatMap((own, at) => [
      ...own,
      this.#delivered({ sequence: this.#sequence + at + 1 }),
    ]);
    if (this.#hasMarker)
      all.push([keys.prepared(instance, this.#name), records.length > 0 ? encode(records) : undefined]);
    return (this.#stored = this.#stored.then(() => store.lanes.commit(this.#fence, { changes: all, isFleeting })));
  }
}

/** What is replayed after completion has a marker and receipts of its own, so that the completed ones stay as they are. */
export function deliveryNameOf({ plan }: Pick<RunContext, 'plan'>, sink: string): string {
  return plan.supplement === undefined ? sink : `${sink}~${plan.supplement}`;
}

export async function loadDelivered(
  { store, instance }: Pick<RunContext, 'store' | 'instance'>,
  sink: string,
): Promise<Delivered> {
  return (await getValue<Delivered>(store.state, keys.delivery(instance, sink))) ?? NONE_DELIVERED;
}

/** Each of a job's sinks has a family of its own. An id is digested, because a marker's name has a limit. */
export function markerOf(
  { subject, markerName }: Pick<RunContext, 'subject' | 'markerName'>,
  sink: string,
): Pick<SinkContext, 'lane' | 'family'> {
  const owner = sink === WRITE ? subject : `${subject}+${hash('sha256', sink).slice(0, 12)}`;
  return { lane: owner + markerName.slice(subject.length), family: `${owner}/` };
}

export function disagreement(sink: string, marker: number, store: string, sequence: number): RefusedError {
  const guess =
    marker > sequence ? 'The store is new, or older than the sink' : 'The sink is new, or older than the store';
  return new RefusedError(
    `the marker in ${sink} counts ${marker} commits of this job, but the store ${store} counts ${sequence}. ${guess}. ` +
      'Go back to the store and sink that ran together, or pass --new-instance to write everything again',
  );
}
