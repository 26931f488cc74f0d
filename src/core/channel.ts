import type { Logger } from 'pino';
import type { FileLine, SourceKey } from './origin.ts';
import type { Part, Partition, PartitionContext } from './partition.ts';
import type { SharedQueueSettings } from './queue-inlet.ts';
import type { Shared } from './shared.ts';
import type { Waits } from './waits.ts';

export type ColumnType = 'text' | 'integer' | 'bigint' | 'number' | 'decimal' | 'boolean' | 'date';

/** The types of a database's columns. */
export type StoredColumns = Readonly<Record<string, ColumnType | 'timestamp' | 'json' | 'bytes'>>;

export interface ChannelContext {
  /** True under `poll`, where the flow has no end. */
  readonly polling: boolean;
  readonly log: Logger;
  /** Fires when the lane gives up what it has in flight. */
  readonly signal: AbortSignal;
  readonly shared: Shared;
  /** Set in a running flow. `inChannel` passes it on to limiters. */
  readonly waits?: Waits | undefined;
  /** Set if the flow runs in partitions, for each one's readers and writers. */
  readonly partition?: Partition | undefined;
  /** The `data` of one of the source's parts. It must then keep to that part's records. */
  readonly part?: unknown;
}

export interface SourceContext extends ChannelContext {
  /** Set for a partition that keeps only the records whose field has one of these values. A reader may leave others out. */
  readonly wanted?: { field: string; values: readonly unknown[] } | undefined;
  /** False if no function of the flow can see an id, so that keys only ever name places, and a source may make them cheaply. */
  readonly showsKeys: boolean;
  /** Names who is reading: the same in each execution of an instance, and in no other instance or store. */
  readonly instance: string;
  /** Higher at each opening. Nothing that a reader with a lower one has read can still commit. */
  readonly token: number;
  readonly state: SourceState;
  /** Set if its state lies under the source's `keyPrefix`, where no other reader can now change it. */
  readonly hasKeyPrefix?: boolean;
  /** Set if a service polls the source, and so never ends: how long it waits when nothing is new. */
  readonly pollEvery?: number | undefined;
  /** Says that there may be something new, which cuts short the wait after a read that found nothing. */
  readonly wake?: (() => void) | undefined;
}

/** What a source keeps beside its position, where that would make the position large. Keys are ASCII. */
export interface SourceState {
  /** The committed values whose keys have this prefix, in the order of their keys. */
  values<V>(prefix: string): AsyncIterable<V>;
}

/** `undefined` deletes. */
export type SourceChange = readonly [key: string, value: unknown];

/** A place that messages come from. It does no I/O until it is opened. */
export interface Source<T, Position = unknown> {
  /** Where it points, with no secret in it. A job that has read from one place refuses to go on from another. */
  readonly identity: string;
  /** The fields of its messages, where they are declared. */
  readonly columns?: Readonly<Record<string, ColumnType>> | undefined;
  /** The same, where only the place itself knows them. */
  readonly findColumns?: (context: ChannelContext) => Promise<StoredColumns | undefined>;
  /** For a source inside the store: where in the keyspace its state lies, outside all instances. It has one reader at a time. */
  readonly keyPrefix?: string;
  /** Set if it reads a shared queue, whose depth the live view then shows. */
  readonly sharedQueue?: SharedQueueSettings;
  /** For a source that is faster if its records commit soon: the most that `read` puts in a chunk by default. */
  readonly largestChunk?: number;
  /** Starts after `position`, the last committed page's. Called again after an outage. */
  openReader(context: SourceContext, position: Position | undefined): Promise<Reader<T, Position>>;
  /** Words for a message's key, such as `payments.csv line 7`. */
  place?(key: SourceKey): string;
  /**
   * For a replay: the message that a bad record gives, once someone has corrected its `raw`. It throws a `RecordError` if
   * that is still bad. It is only asked about records that had a `hint`.
   */
  readonly reparse?: (raw: unknown, hint: unknown) => T | Promise<T>;
  /** The file and line of a message's key, where it has them. */
  locate?(key: SourceKey): FileLine;
  /**
   * For `rewind`: where a reader must start to give each record whose cursor is `to` or later. `to` is as the user typed
   * it. It changes nothing. The source's state is emptied, and then gets the changes that are returned.
   */
  seek?(
    context: SourceContext,
    to: string,
    position: Position | undefined,
  ): Promise<Pick<Page<T, Position>, 'position' | 'state'>>;
  /** A digest of the whole input, equal to the last page's if nothing has changed. Without it, nobody can tell. */
  fingerprint?(context: ChannelContext): Promise<string>;
  /** Cuts its records into parts of about one size, at most `count`, so that each record is in one. */
  partition?(count: number | undefined, context: PartitionContext): Promise<Part[]>;
  /** The fingerprint of the whole input, given that of each part that has given a page. */
  fingerprintOfParts?(parts: readonly Part[], fingerprints: readonly (string | undefined)[]): string | undefined;
}

export interface Reader<T, Position = unknown> {
  /** At most `max` records, bad ones included, or `idle` if there are none for now. Calls never overlap. */
  read(max: number): Promise<Page<T, Position> | 'idle' | 'end'>;
  /** The pages up to `position` are about to commit, unless this throws. */
  committing?(position: Position): void | Promise<void>;
  /**
   * All up to `position` is durable: the time to acknowledge it. A crash may leave a call out. A dry run refuses a reader
   * that has this or `committing`: there a source must give one that only looks.
   */
  committed?(position: Position): void | Promise<void>;
  close(): void | Promise<void>;
}

export interface Page<T, Position = unknown> {
  values: T[];
  /** One for each value. Without them, messages are numbered from 1 as they are read. */
  keys?: SourceKey[];
  bad?: BadRecord[];
  /** Where a new reader would start to get what follows this page. It is stored, so it must be plain data. */
  position: Position;
  /** Changes to the source's state, which commit with the page. */
  state?: SourceChange[];
  /** About how large the page is. Keep it to a few megabytes. */
  bytes?: number;
  /** Set if no more records were ready, so that these needn't wait for others to fill their chunk. */
  isLatest?: boolean;
  /** How much of the input has been read, from 0 to 1, where its size is known. */
  fraction?: number | undefined;
  /** A digest of the input up to the end of this page. */
  fingerprint?: string;
}

export interface BadRecord {
  key: SourceKey;
  /** Its index among all records of the page, good and bad. */
  index: number;
  /** The record as it was found, such as the line's text. */
  raw: unknown;
  /** Plain data that `reparse` needs, such as the file's header. */
  hint?: unknown;
  error: unknown;
}

export interface SinkContext<Receipt = unknown> extends ChannelContext {
  /** Names what is being written, the same in each execution of an instance. A marker is kept under this name. */
  readonly lane: string;
  /** How the lanes of all instances with this job and parameters begin. Only the newest of them can go on. */
  readonly family: string;
  /** Higher at each opening. A writer with a lower one has lost its lease, and must not be able to commit. */
  readonly token: number;
  /** True if the job was taken over from a stalled process, which may still hold locks. */
  readonly afterTakeover: boolean;
  /** What the last committed `commit` returned. */
  readonly receipt: Receipt | undefined;
  /** The source's columns, if its messages reach the sink unchanged. */
  readonly columns: Readonly<Record<string, ColumnType>> | undefined;
  /** Set if the source would have to be asked for them. */
  readonly findColumns?: (() => Promise<StoredColumns | undefined>) | undefined;
}

/** A place that messages go to. It does no I/O until it is opened. */
export interface Sink<T, Receipt = unknown> {
  readonly identity: string;
  /**
   * Whether partitions may write to it side by side, each in a lane of its own. Otherwise their rows wait in the store,
   * and one writer gets them all at the end.
   */
  readonly inParallel?: boolean;
  /** Set if a row replaces what an earlier one with the same values in these fields has written. */
  readonly lastWinsBy?: readonly string[] | undefined;
  /** Whether whoever reads it later sees the order in which rows were written. */
  readonly keepsOrder?: boolean;
  /** Set if it refuses a place that other work has written to: how a user lets it replace that. */
  readonly toReplace?: string;
  /** Set if it keeps nothing, so that several branches of a flow may end in it. */
  readonly keepsNothing?: boolean;
  /** A sink that keeps markers raises the lane's token, durably, before it reports the marker's sequence. */
  readonly openWriter: (context: SinkContext<Receipt>) => Promise<Writer<T, Receipt>>;
  /**
   * The sink for rows that are replayed after the job has completed. What was published must stay, so it adds to that,
   * or writes beside it under a name with the `label`. Without this, the sink itself gets them under a new lane, and is
   * never told that they are complete. A label under which no sink got rows is used again.
   */
  readonly supplement?: (label: string) => Sink<T, Receipt>;
  /** The sequence in a lane's marker, or 0. It changes nothing. */
  readonly readMarker?: (lane: string) => Promise<number>;
  /**
   * For `reset`: takes the markers of all lanes of the family back to 0, raises them to `token`, and removes what those
   * lanes have staged. What has been published stays. It may be called again.
   */
  readonly forget?: (context: ChannelContext & Pick<SinkContext, 'family' | 'token'>) => Promise<void>;
}

/**
 * A writer gets each message's effect once in one of two ways.
 * - With a marker: `commit` stores the rows and the sequence in one transaction, provided that the marker still has
 *   this writer's token and the sequence before.
 * - With receipts: `commit` makes the rows durable where nobody sees them yet, and returns where they are. Only what a
 *   committed receipt names is ever shown.
 *
 * One that does neither gets each message at least once.
 */
export interface Writer<T, Receipt = unknown> {
  /** The sequence found in the marker, or 0 if there is none yet. Absent if the sink keeps no markers. */
  readonly marker?: number;
  /**
   * Calls never overlap, and `rows` is never empty. To refuse some rows, commit nothing and throw `RowsRefusedError`:
   * the call is repeated without them. A writer may blank the items of `rows` to free them early, if it puts equal ones
   * back before it throws that.
   */
  readonly commit: (rows: T[], sequence: number) => Promise<Receipt>;
  /** A later `commit` will be given this list, unless the lane ends first. Lists come in order. It must not throw. */
  expect?(rows: T[]): void;
  /** The file that a commit locks as a whole, if any. A store in it is not written to meanwhile. */
  readonly locks?: string | undefined;
  /** The store has committed the receipt. A crash may leave the call out. */
  committed?(receipt: Receipt): void | Promise<void>;
  /** What the store need keep of a receipt once `committed` has returned. By default it keeps all. */
  shorten?(receipt: Receipt): Receipt;
  /**
   * Makes the receipt an outbox, for a place with no transactions: `commit` only says what is to be sent, and once the
   * store has that, this sends it, from the row `from` on. It reports in order. What it has not reported when it throws
   * or crashes, a new writer is asked to deliver before any other commit.
   */
  deliver?(receipt: Receipt, from: number): AsyncIterable<Settled>;
  /** `complete` says that all rows have committed. After a crash it may be said again, to a new writer. */
  close(complete: boolean): void | Promise<void>;
}

/** The next `count` rows of an outbox have been delivered, or are bad records because of `refusal`. */
export interface Settled {
  count: number;
  refusal?: { error: unknown };
}
