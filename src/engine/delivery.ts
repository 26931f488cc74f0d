import { createHash } from 'node:crypto';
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
  /** The changes of a chunk that the sink has committed, until the store has them. */
  #unapplied: Change[] = [];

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
      const wasCommitted = prepared !== undefined && found === sequence + 1;
      if (found !== sequence && !wasCommitted) throw disagreement(sink.identity, found, store.location, sequence);
      if (prepared)
        await store.lanes.commit(fence, {
          changes: [...(wasCommitted ? prepared : []), [keys.prepared(instance, name), undefined]],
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
    const { instance } = this.#run;
    const hasMarker = this.#writer.marker !== undefined;
    const unprepare: Change[] = hasMarker ? [[keys.prepared(instance, this.#name), undefined]] : [];
    if (rows.length === 0) return this.#store([...changes, ...unprepare]);

    const sequence = this.#sequence + 1;
    const delivered = (receipt: unknown, isShown?: true): Change => [
      keys.delivery(instance, this.#name),
      encode({ sequence, receipt, ...(isShown && { isShown }) } satisfies Delivered),
    ];
    const record = (receipt?: unknown): Change[] => [...changes, delivered(receipt)];
    if (hasMarker) await this.#store([[keys.prepared(instance, this.#name), encode(record())]]);
    const receipt = await this.#writer.commit(rows, sequence);
    this.#sequence = sequence;
    if (this.hasOutbox) this.#receipt = receipt;
    this.#unapplied = [...record(receipt), ...unprepare];
    if (hasMarker && !this.#writer.committed && mayPutOff) return;
    await this.#store([]);
    await this.#writer.committed?.(receipt);
    if (this.#writer.shorten) this.#unapplied = [delivered(this.#writer.shorten(receipt), true)];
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
    const emptied: Change = [
      keys.delivery(this.#run.instance, this.#name),
      encode({ sequence: this.#sequence } satisfies Delivered),
    ];
    return this.#store(isLast ? [...changes, emptied] : [...changes]);
  }

  expect(rows: unknown[]): void {
    if (rows.length > 0) this.#writer.expect?.(rows);
  }

  get hasPutOff(): boolean {
    return this.#unapplied.length > 0;
  }

  /** Does a step 3 that was put off. */
  async apply(): Promise<void> {
    if (this.hasPutOff) await this.#store([]);
  }

  async close(complete: boolean): Promise<void> {
    await this.apply().finally(() => this.#writer.close(complete));
  }

  /** After a failure the changes are not tried again: recovery finds out what became of them. */
  #store(changes: Change[]): Promise<void> {
    // If a power cut takes step 3 back, recovery does it again from the prepared record and the marker.
    const isFleeting = changes.length === 0 && this.#writer.marker !== undefined && !this.#writer.committed;
    const all = [...this.#unapplied.splice(0), ...changes];
    const stored = this.#run.store.lanes.commit(this.#fence, { changes: all, isFleeting });
    return this.#gauge?.storing(stored) ?? stored;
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
  const owner = sink === WRITE ? subject : `${subject}+${createHash('sha256').update(sink).digest('hex').slice(0, 12)}`;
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
