import { setImmediate } from 'node:timers/promises';
import { Observable, type Subscriber } from 'rxjs';
import { type Chunk, Ledger, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';
import type { Clock } from '../core/clock.ts';
import { READ } from '../core/counts.ts';
import type { LanePlan } from '../core/plan.ts';
import { Pulse } from '../core/pulse.ts';
import { ChunkSize } from './chunk-size.ts';
import { Credits } from './credits.ts';
import { ReplayFeed } from './replay/replay-feed.ts';
import type { RunContext } from './run-context.ts';
import type { SourceFeed } from './source-feed.ts';

/** Until it is known how fast users' functions are, they get little to do. */
const FIRST_SIZE = { withCalls: 8, without: 1024 };

/** Reads that answer at once never let timers, signals or a sink's reply in, so the loop steps aside after this many milliseconds. */
const LONGEST_TURN = 1;

/** Starts a lane's chunks, as credits allow: empty ones for stages that asked, then replays, and otherwise ones from the source. */
export class Intake {
  readonly credits = new Credits();
  /** Notified whenever a chunk may have become possible. */
  readonly news = new Pulse();
  /** For how many milliseconds the lane has had nothing to do: no chunk in flight, and no read under way. */
  idleFor = 0;
  readonly #size: ChunkSize;
  readonly #fixedSize: number | undefined;
  readonly #clock: Clock;
  readonly #stopping: AbortSignal;
  /** When stages want a chunk. The first is started at once, so that they can look at what earlier runs left them. */
  readonly #wakes = new Map<string, number>([['', 0]]);
  /** The ids of the lane's stages, in order. */
  readonly #stages: string[];
  readonly #holds = new Map<string, () => boolean>();
  readonly #openReplays: () => ReplayFeed;
  #sentEnding = false;
  /** Set if a chunk was kept from ending the lane, so that another must follow. */
  #owesEnding = false;

  constructor(run: RunContext, lane: LanePlan, stopping: AbortSignal) {
    const { input } = lane;
    const first = lane.stages.some((stage) => stage.component.calls) ? FIRST_SIZE.withCalls : FIRST_SIZE.without;
    this.#size = new ChunkSize(first, input?.polling?.pageSize ?? input?.source.largestChunk ?? MAX_CHUNK_MESSAGES);
    this.#stages = lane.stages.map(({ id }) => id);
    this.#fixedSize = input?.chunk;
    this.#clock = run.clock;
    this.#openReplays = () => new ReplayFeed(run, lane, this.news.notify);
    this.#stopping = stopping;
    stopping.addEventListener('abort', this.news.notify);
  }

  wakeAt(stage: string, time: number | undefined): void {
    if (time === undefined) this.#wakes.delete(stage);
    else this.#wakes.set(stage, time);
    this.news.notify();
  }

  holdInput(stage: string, isFull: () => boolean): void {
    this.#holds.set(stage, isFull);
  }

  /** Whether a stage after this one, or after the source, is full. */
  isHeldBack(stage: string): boolean {
    const position = stage === READ ? -1 : this.#stages.indexOf(stage);
    if (position < 0 && stage !== READ) return false;
    return this.#stages.some((id, index) => index > position && this.#holds.get(id)?.());
  }

  committed(ledger: Ledger, commitTime: number): void {
    this.credits.refund(ledger);
    this.#size.noteCommit(ledger, commitTime);
    this.news.notify();
  }

  /** Completes when the lane is stopping. */
  chunks(feed: SourceFeed | undefined): Observable<Chunk> {
    return new Observable((subscriber) => {
      const replays = this.#openReplays();
      this.#run(subscriber, feed, replays).then(
        () => subscriber.complete(),
        (error) => subscriber.error(error),
      );
      return () => replays.close();
    });
  }

  async #run(subscriber: Subscriber<Chunk>, feed: SourceFeed | undefined, replays: ReplayFeed): Promise<void> {
    let last: { ledger: Ledger; startedAt: number; hasWaited: boolean } | undefined;
    let turnStartedAt = performance.now();
    while (!this.#stopping.aborted) {
      const room = this.credits.room(this.#size.fanOut);
      if (room === 0) {
        if (last) last.hasWaited = true;
        await this.news.wait();
        continue;
      }
      if (last) {
        this.#size.noteBusy(last.ledger, performance.now() - last.startedAt);
        this.#size.noteWait(last.hasWaited);
      }
      last = undefined;

      const next = this.#next(new Ledger(this.#fixedSize ?? Math.min(room, this.#size.current)), feed, replays);
      if (typeof next === 'number') {
        const isIdle = !this.credits.hasChunkInFlight && !feed?.isReading && replays.isSettled;
        const since = this.#clock.now();
        await this.#waitUntil(next);
        if (isIdle) this.idleFor += this.#clock.now() - since;
        if (performance.now() - turnStartedAt < LONGEST_TURN) continue;
      } else {
        last = { ledger: next.ledger, startedAt: performance.now(), hasWaited: false };
        this.credits.spend(next.ledger);
        subscriber.next(next);
      }
      // This also lets a new chunk reach the stage that will hold it up, before the next is started.
      await setImmediate();
      turnStartedAt = performance.now();
    }
  }

  /** A chunk, or the time at which there may be one. Stages come before the source, which would only add to their work. */
  #next(ledger: Ledger, feed: SourceFeed | undefined, replays: ReplayFeed): Chunk | number {
    const now = this.#clock.now();
    if (this.#owesEnding && replays.isSettled) this.#wakes.set('', 0);
    this.#owesEnding = ledger.mustGoOn = !replays.isSettled;
    const wakes = [...this.#wakes].filter(([stage]) => !this.isHeldBack(stage));
    const wake = Math.min(...wakes.map(([, time]) => time));
    const takesNone = wake <= now || this.isHeldBack(READ);
    if (!takesNone && replays.advance()) return replays.take(ledger);
    const fed = takesNone ? Infinity : (feed?.advance(ledger.size) ?? Infinity);
    if (fed !== 'ready' && wake > now && (!feed?.ending || this.#sentEnding || ledger.mustGoOn))
      return Math.min(wake, fed);

    for (const [stage, time] of wakes) if (time <= now) this.#wakes.delete(stage);
    const chunk = fed === 'ready' ? feed!.take(ledger) : { values: [], origins: [], ledger };
    ledger.ending = ledger.mustGoOn ? undefined : feed?.ending;
    this.#sentEnding = ledger.ending !== undefined;
    return chunk;
  }

  async #waitUntil(time: number): Promise<void> {
    const cancel = time === Infinity ? undefined : this.#clock.setTimer(time - this.#clock.now(), this.news.notify);
    await this.news.wait();
    cancel?.();
  }
}
