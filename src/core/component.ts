import type { Logger } from 'pino';
import type { OperatorFunction } from 'rxjs';
import type { Chunk, Ledger } from './chunk.ts';
import type { Clock } from './clock.ts';
import type { QueueView } from './flow-view.ts';
import type { FileLine, Origin } from './origin.ts';
import type { StageKey } from './partition.ts';
import type { Outlets } from './plan.ts';
import type { SharedQueueSettings } from './queue-inlet.ts';
import type { Shard, ShardedQueue } from './shards.ts';
import type { Shared } from './shared.ts';
import type { ResultsCollection } from './store.ts';
import type { Waits } from './waits.ts';

/** One pattern between a source and a sink. */
export interface Component<In = unknown, Out = unknown> {
  readonly kind: string;
  /** The stage's id. Without one it is the kind and its ordinal among that kind, such as `transform-2`. */
  readonly name?: string | undefined;
  /** The user's function, or else its main setting. In a changed flow it helps to tell unnamed stages of one kind apart. */
  readonly definedBy?: unknown;
  /** 1 opens a group of parts, and -1 closes the innermost one. */
  readonly nesting?: 1 | -1;
  /** Whether it keeps messages in its state. It must keep them under keys that start with `HELD`. */
  readonly holds?: boolean;
  /** Whether it may do so now and then. While it holds none, it can be added to a flow or removed. */
  readonly parks?: boolean;
  /** Whether its state matters also where it holds no messages, as seen keys do. */
  readonly remembers?: boolean;
  /**
   * Set if it acts on the end of its input. It says what becomes of messages that are replayed after that: they are
   * handled `apart` from the others, `regrouped` without them, `unchecked` against them, or `unpaired`. The key `seal`
   * must first leave its state.
   */
  readonly latecomers?: { fate: 'apart' | 'regrouped' | 'unchecked' | 'unpaired'; seal?: string };
  /** Whether all open splits end before it. It then gets no notes, and only origins that are keys. */
  readonly endsSplits?: boolean;
  /** Whether it passes messages on as they are, so that the source's columns describe them still. */
  readonly keepsShape?: boolean;
  /** Whether it takes the failed messages of the stage before it, each as a `Caught` in its place. */
  readonly catches?: boolean;
  /** Whether it is a fan-out whose branches each get every message. */
  readonly copies?: boolean;
  /** Whether it runs users' functions, which may be slow. */
  readonly calls?: boolean;
  /** Set if those are sure not to look at their context, which has the message's id. */
  readonly ignoresContext?: boolean;
  /** Set if it must see all messages that have equal values of this key, which partitions must not part. */
  readonly key?: StageKey | undefined;
  /** Set if it handles messages that have equal values of this key one at a time, which shards must not part. */
  readonly orderKey?: StageKey | undefined;
  /** Whether it judges messages by the order in which those of all keys come. */
  readonly needsOrder?: boolean;
  /** Set if it gives out the messages of a queue that has shards. */
  readonly shards?: ShardedQueue | undefined;
  /** Set if it writes results. A store that keeps them outside its transactions puts a sink in its place. */
  readonly results?: ResultsCollection;
  /** Set if it writes to a shared queue. */
  readonly sharedQueue?: SharedQueueSettings;
  /** Called for each attempt at the lane, so all that the operator remembers starts afresh from committed state. */
  operator(context: StageContext): OperatorFunction<Chunk<In>, Chunk<Out>>;
  gauge?(): Omit<QueueGauge, 'name'>;
}

/** Stages that pass messages on as they are, beside those that say so. */
const KEEP_SHAPE = new Set(['filter', 'throttle']);

export function keepsShape(component: Component): boolean {
  return component.keepsShape ?? KEEP_SHAPE.has(component.kind);
}

export const HELD = 'held/';

export interface QueueGauge extends Omit<QueueView, 'oldestAge' | 'sharedAt'> {
  /** When its oldest message came, unless it is empty. */
  oldestAt?: number | undefined;
}

/** A stage's own keys. Reads see the writes of earlier chunks, committed or not; writes commit with their chunk. */
export interface StageState {
  get<V>(keys: readonly string[]): Promise<(V | undefined)[]>;
  /** The first entries with `from <= key < to`: at most `limit`, and none only if there are none. */
  scan<V>(from: string, to: string, limit: number): Promise<StateEntry<V>[]>;
  /** The value is encoded at once, and throws if it can't be stored. */
  set(ledger: Ledger, key: string, value: unknown): void;
  delete(ledger: Ledger, key: string): void;
}

export interface StateEntry<V> {
  key: string;
  value: V;
  bytes: number;
}

export interface StageContext {
  readonly id: string;
  /** How many splits are open at the stage's input. */
  readonly depth: number;
  /** Whether an aggregate waits for the parts at this depth. If so, a part that is dropped must leave a note. */
  isAggregated(depth: number): boolean;
  /** Whether the next stage takes this one's failed messages. */
  readonly isCaught: boolean;
  /** Set for a fan-out. */
  readonly outlets: Outlets | undefined;
  /** Each shard has its own, but for a queue, whose ends all share one. */
  readonly state: StageState;
  /** Set if the lane is one of a queue's shards. */
  readonly shard: Shard | undefined;
  /** How many lanes feed this one. */
  readonly feeders: number;
  /** Set if some of the flow's lanes may run in other processes: the stage's name in the store, and what all have committed. */
  readonly spread: { readonly name: string; readonly committed: StageState } | undefined;
  /** Names the stage among those of all jobs, the same in each of their instances. */
  readonly fullName: string;
  readonly shared: Shared;
  readonly waits: Waits;
  /** The lane's fencing token. */
  readonly token: number;
  readonly log: Logger;
  readonly clock: Clock;
  /** Fires when the lane stops reading. Work in flight should finish, but waits of unknown length should end. */
  readonly stopping: AbortSignal;
  /** Fires when nothing more will commit. */
  readonly signal: AbortSignal;

  /** Asks for a chunk at that time, an empty one if need be. It replaces the stage's earlier request. */
  wakeAt(time: number | undefined): void;
  /** Backpressure: the lane starts no chunk while `room()` is 0, and none larger than it. */
  limitIntake(room: () => number): void;
  /** While `isFull()`, chunks still come when the stage asks, but nothing before it brings messages into them. */
  holdInput(isFull: () => boolean): void;
  /** Whether a later stage is full, so that this one must give out nothing from its state. */
  isHeldBack(): boolean;
  /** Tells the lane that a `room()` may have grown, or that the stage may no longer be full. */
  roomChanged(): void;
  /** How long the run waits out one outage. It is infinite for a service. */
  readonly outageLimit: number;
  /** Waits before the next try, and reports the outage. Throws when a finite job has waited too long. */
  waitOutOutage(error: unknown, since: number, tries: number): Promise<void>;

  placeOf(origin: Origin): string;
  locate(origin: Origin): FileLine | undefined;
  /** Names a message within its instance, the same in every execution. */
  idOf(origin: Origin): string;
}
