import { HELD, type StageContext } from '../../core/component.ts';
import { formatDuration } from '../../core/duration.ts';
import { FatalError } from '../../core/errors.ts';
import { entriesIn, sortable } from '../../core/keyspace.ts';
import type { Origin } from '../../core/origin.ts';
import { redact } from '../../core/secrets.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import { Failed, isRecordError, type Outcomes } from '../outcome.ts';
import type { ParkedError } from './attendant.ts';
import { type Entry, Line, type Stay } from './line.ts';
import { Orders } from './orders.ts';
import { type Recall, type RecallLimits, Recalls } from './recalls.ts';

export const DEFAULT_LIMIT = 100_000;

/** Results wait this long for others to commit with. */
const GATHER = 10;

/** A line is called this long before its rate limit's wait ends, and waits for the rest in the limiter. */
const LEAD = 1000;

const LEAST_PAUSE = 100;

/** How many keys it remembers having logged. */
const LOGGED_KEYS = 10_000;

export interface LotLimits extends RecallLimits {
  /** At this many messages, what comes before the stage waits. */
  limit: number;
}

interface LotCaller<In, Result> {
  call(message: In, origin: Origin, recall: Recall): Result | Promise<Result>;
}

export interface LotSettings<Result> extends LotLimits {
  isQuiet?: boolean | undefined;
  /** For a result that doesn't end the stay: how long until the next call. It may throw, as the function may. */
  again?: (result: Result, since: number) => number | undefined;
  /** For a result that has been given out, but was only an instalment: the message that stays, first in its line. */
  remainder?: (result: Result, id: number) => unknown;
  /** For results that are many messages each: as how many one counts in memory, and whether a chunk has enough. */
  weight?: number;
  isChunkFull?: (output: StageOutput) => boolean;
}

/** Messages that wait in a stage's state, and are called from there outside of any chunk. It counts them as held. */
export class Lot<In, Result> {
  readonly orders = new Orders();
  readonly #context: StageContext;
  readonly #caller: LotCaller<In, Result>;
  readonly #settings: LotSettings<Result>;
  readonly #recalls: Recalls;
  readonly #lines = new Set<Line>();
  readonly #byKey = new Map<string, Line>();
  /** The lines whose first message has finished. */
  readonly #leaving = new Set<Line>();
  readonly #logged = new Set<string>();
  /** Reads follow one another, so that calls start in order. */
  #reading: Promise<void>;
  readonly #weight: number;
  #count = 0;
  #nextId = 0;
  #isLoaded = false;
  #isClosed = false;
  #hasAskedForChunk = false;
  #failure: { error: unknown } | undefined;

  constructor(context: StageContext, caller: LotCaller<In, Result>, settings: LotSettings<Result>) {
    this.#context = context;
    this.#caller = caller;
    this.#settings = settings;
    this.#weight = settings.weight ?? 1;
    this.#recalls = new Recalls(settings, (recalls) => {
      this.#reading = this.#reading.then(() => this.#start(recalls)).catch(this.#fail);
    });
    // No new message may be called before it is known which keys have earlier ones waiting.
    context.limitIntake(() => (this.#isLoaded ? Infinity : 0));
    context.holdInput(() => this.#isFull);
    this.#reading = this.#load()
      .catch(this.#fail)
      .then(() => {
        this.#isLoaded = true;
        context.roomChanged();
      });
  }

  get count(): number {
    return this.#count;
  }

  /** Whether a message has finished, and waits for room in a chunk. */
  get hasReady(): boolean {
    return this.#leaving.size > 0;
  }

  lineOf(key: string): Line | undefined {
    return this.#byKey.get(key);
  }

  /** Says that a message has been parked, and will be added when its chunk's calls have ended. */
  expect(cause: ParkedError): void {
    const line = this.#openLine(cause.key);
    if (line.entries.length + line.expected++ === 0 || !cause.isAnnounced) this.#pause(line, cause);
  }

  /** Says that an expected message has been added, to this key's line or another. */
  arrive(key: string): void {
    const line = this.#byKey.get(key)!;
    if (--line.expected + line.entries.length === 0) this.#closeLine(line);
  }

  /**
   * Returns the entry's id. The message must be storable, and its order claimed. One in a new line is first called when its
   * chunk has committed.
   */
  add({ ledger, counts }: StageOutput, stay: Stay, finished?: { result: unknown }): number {
    const id = this.#nextId++;
    this.#context.state.set(ledger, keyOf(id), stay);
    counts.held++;
    const line = this.#enter(id, stay, finished && { stay, ...finished });
    if (finished) this.#recalls.noteInMemory(this.#weight);
    if (line.entries[0]!.finished) this.#leaving.add(line);
    ledger.onCommit.push(() => this.#recalls.offer(line));
    return id;
  }

  /** Lets finished messages leave. Every chunk of the stage must come here, last. */
  release(outcomes: Outcomes<In, Result>): void {
    if (this.#failure) throw this.#failure.error;
    if (this.#count === 0) return;
    const context = this.#context;
    const { ledger, counts } = outcomes.output;
    const released = context.isHeldBack() ? 0 : this.#releaseInto(outcomes);
    ledger.taken = Math.max(ledger.taken, released);
    ledger.handled.set(context.id, outcomes.count);
    const overdue = (ledger.ending !== undefined || this.#isFull) && this.#overdue();
    // A chunk that has done work commits first.
    if (overdue && released === 0 && Object.values(counts).every((count) => count === 0)) throw overdue;
    if (this.#count > 0) ledger.ending = undefined;
    this.#hasAskedForChunk = this.#leaving.size > 0 || Boolean(overdue);
    context.wakeAt(this.#hasAskedForChunk ? 0 : undefined);
  }

  close(): void {
    this.#isClosed = true;
    for (const line of this.#lines) line.endPause();
  }

  get #isFull(): boolean {
    return this.#count >= this.#settings.limit;
  }

  get #isOver(): boolean {
    return this.#isClosed || this.#context.stopping.aborted;
  }

  async #load(): Promise<void> {
    for await (const { key, value } of entriesIn<Stay>(this.#context.state, HELD)) {
      const id = Number(key.slice(HELD.length));
      this.#nextId = id + 1;
      if (value.order !== undefined) this.orders.claim(value.order, value.key);
      this.#enter(id, value, undefined);
    }
    for (const line of this.#lines) this.#recalls.offer(line);
  }

  #openLine(key: string | undefined): Line {
    const line = (key === undefined ? undefined : this.#byKey.get(key)) ?? new Line(key);
    this.#lines.add(line);
    if (key !== undefined) this.#byKey.set(key, line);
    return line;
  }

  #enter(id: number, { key, order }: Stay, finished: Entry['finished']): Line {
    const line = this.#openLine(key);
    line.entries.push({ id, order, isRunning: false, finished });
    if (++this.#count === this.#settings.limit && !this.#settings.isQuiet)
      this.#logOnce('warn', `${this.#count} messages wait here, which is the limit, so no more are read for now`);
    return line;
  }

  /** Returns how many results it gave out. */
  #releaseInto(outcomes: Outcomes<In, Result>): number {
    const { output } = outcomes;
    let released = 0;
    const hasRoom = (): boolean => released < output.ledger.size && !this.#settings.isChunkFull?.(output);
    for (const line of this.#leaving) {
      if (!hasRoom()) break;
      let left = 0;
      for (; line.entries[left]?.finished && hasRoom(); released++)
        if (this.#giveOut(line.entries[left]!, outcomes)) left++;
      line.entries.splice(0, left);
      this.#leaving.delete(line);
      if (line.entries[0]?.finished) this.#leaving.add(line);
      if (line.entries.length + line.expected > 0) this.#recalls.offer(line);
      else this.#closeLine(line);
    }
    this.#recalls.noteInMemory(-released * this.#weight);
    return released;
  }

  /** Returns whether the message has left. */
  #giveOut(entry: Entry, outcomes: Outcomes<In, Result>): boolean {
    const { ledger, counts } = outcomes.output;
    const { result, stay } = entry.finished!;
    outcomes.add(result as Result, stay.message as In, stay.origin);
    const message = this.#settings.remainder?.(result as Result, entry.id);
    if (message !== undefined) {
      this.#context.state.set(ledger, keyOf(entry.id), { ...stay, message });
      entry.finished = undefined;
      return false;
    }
    this.#context.state.delete(ledger, keyOf(entry.id));
    if (entry.order !== undefined) this.orders.free(entry.order);
    counts.held--;
    this.#count--;
    return true;
  }

  #closeLine(line: Line): void {
    line.endPause();
    this.#lines.delete(line);
    if (line.key !== undefined) this.#byKey.delete(line.key);
  }

  /** An error if all that is left has been stuck for too long. */
  #overdue(): FatalError | undefined {
    for (const line of this.#lines) if (!line.stuck?.isOverdue) return undefined;
    const [first] = this.#lines;
    if (!first) return undefined;
    const { id, outageLimit } = this.#context;
    const { key, reason } = first.stuck!.cause;
    return new FatalError(
      `at ${id}, the key '${key}' has made no progress for ${formatDuration(outageLimit)}, which is the job's outageLimit: ${reason}. Parked messages are kept (${this.#count} in all). Run again to resume`,
    );
  }

  async #start(recalls: Recall[]): Promise<void> {
    if (this.#isOver) return;
    const stays = await this.#context.state.get<Stay>(recalls.map(({ entry }) => keyOf(entry.id)));
    if (this.#isOver) return;
    for (const [index, recall] of recalls.entries()) this.#call(recall, stays[index]!).catch(this.#fail);
  }

  async #call(recall: Recall, stay: Stay): Promise<void> {
    const { message, origin, since } = stay;
    const { line, entry } = recall;
    let result: Result | Failed;
    let again: number | undefined;
    try {
      result = await this.#caller.call(message as In, origin, recall);
      again = this.#settings.again?.(result, since);
    } catch (error) {
      if (!recall.parked && !isRecordError(error)) throw error;
      result = new Failed(error);
    }
    if (this.#isClosed) return;
    recall.end();
    entry.isRunning = false;
    line.running--;
    if (!recall.parked) line.stuck = undefined;
    if (recall.parked) this.#pause(line, recall.parked);
    else if (again !== undefined) this.#pauseFor(line, again);
    else entry.finished = { result, stay };
    this.#recalls.noteInMemory(entry.finished ? this.#weight - 1 : -1);
    if (entry.finished) this.#recalls.offer(line);
    if (!line.entries[0]!.finished) return;
    this.#leaving.add(line);
    this.#askForChunk();
  }

  #pause(line: Line, cause: ParkedError): void {
    const { clock, outageLimit } = this.#context;
    const { key, wait, reason, isAnnounced } = cause;
    if (!this.#settings.isQuiet)
      this.#logOnce(
        isAnnounced ? 'info' : 'warn',
        `messages of the key '${key}' are parked: ${reason}`,
        `${isAnnounced}/${key}`,
      );
    if (isAnnounced) {
      if (wait > LEAD) this.#pauseFor(line, wait - LEAD);
      return;
    }
    const since = line.stuck?.since ?? clock.now();
    const left = since + outageLimit - clock.now();
    line.stuck = { since, cause, isOverdue: left <= 0 };
    if (left <= 0) this.#askForChunk();
    this.#pauseFor(line, Math.max(LEAST_PAUSE, left > 0 ? Math.min(wait, left) : wait));
  }

  #pauseFor(line: Line, length: number): void {
    if (!this.#isClosed) line.pause(this.#context.clock, length, () => this.#recalls.offer(line));
  }

  #logOnce(level: 'info' | 'warn', message: string, subject: string = message): void {
    if (this.#logged.has(subject)) return;
    if (this.#logged.size >= LOGGED_KEYS) this.#logged.clear();
    this.#logged.add(subject);
    this.#context.log[level](redact(message));
  }

  #askForChunk(): void {
    if (this.#hasAskedForChunk) return;
    this.#hasAskedForChunk = true;
    this.#context.wakeAt(this.#context.clock.now() + GATHER);
  }

  /** What a stop cuts short is done again by the next run, and must not keep other chunks from committing. */
  readonly #fail = (error: unknown): void => {
    if (this.#isOver) return;
    this.#failure ??= { error };
    this.#askForChunk();
  };
}

function keyOf(id: number): string {
  return HELD + sortable(id);
}
