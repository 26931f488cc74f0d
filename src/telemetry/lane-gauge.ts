import { Observable, type OperatorFunction, tap } from 'rxjs';
import type { Reader } from '../core/channel.ts';
import { recordsIn } from '../core/page.ts';
import type { LanePlan } from '../core/plan.ts';
import { Share } from './share.ts';
import { StageGauge } from './stage-gauge.ts';
import { Trouble } from './trouble.ts';

/** What the gauge asks of the attempt that is running. */
export interface IntakeState {
  /** Whether a chunk could start. If not, `limitedBy` has the stage that allows none, unless credits have run out. */
  readonly hasRoom: boolean;
  readonly limitedBy: StageGauge | undefined;
  readonly messagesInFlight: number;
}

/**
 * Gives each moment of a lane to the one part that the lane is waiting for in it. It hears of chunks and reads, never of
 * messages, and is evaluated only when somebody looks.
 */
export class LaneGauge {
  readonly plan: LanePlan;
  /** The source, or else the lanes that feed this one. */
  readonly input: StageGauge;
  readonly stages: readonly StageGauge[];
  /** The last stage, if that writes to the store. */
  readonly commit: StageGauge;
  /** All that a chunk passes, in order. */
  readonly parts: readonly StageGauge[];
  /** An outage of the lane as a whole, or its pause as unhealthy. */
  readonly trouble = new Trouble();
  /** Whether the source had nothing when it was last asked. */
  isSourceIdle = false;
  hasEnded = false;
  /** A commit to an outside sink has been waiting for the store. */
  readonly #storing: Share;
  readonly #feeders: readonly LaneGauge[];
  readonly #holds = new Map<StageGauge, () => boolean>();
  #attempt: { intake: IntakeState; hasSourceEnded: () => boolean } | undefined;
  #isReading = false;
  /** The stage whose code is on the stack. */
  #running: StageGauge | undefined;
  #awaited: StageGauge | undefined;

  constructor(plan: LanePlan, feeders: readonly LaneGauge[]) {
    const now = performance.now();
    const last = plan.stages.at(-1)?.id;
    this.plan = plan;
    this.#feeders = feeders;
    this.#storing = new Share(now);
    this.input = new StageGauge(plan.name, now);
    this.stages = plan.stages.map(({ id }) => new StageGauge(id, now));
    const writer = plan.destination && !plan.output ? this.stages.at(-1) : undefined;
    this.commit = writer ?? new StageGauge(plan.destination?.id ?? last ?? plan.name, now);
    this.parts = [...new Set([...this.stages, this.commit])];
  }

  /** Whether more may come from its source, or from the lanes before it. */
  get expectsInput(): boolean {
    if (this.plan.input) return !this.hasEnded && !this.#attempt?.hasSourceEnded();
    return this.#feeders.some(({ hasEnded }) => !hasEnded);
  }

  /** The part that has the chunk which must commit next. */
  get oldestChunk(): StageGauge | undefined {
    return this.parts.findLast(({ hasChunks }) => hasChunks);
  }

  begin(intake: IntakeState, hasSourceEnded: () => boolean): void {
    this.#attempt = { intake, hasSourceEnded };
    this.hasEnded = false;
  }

  /** What the attempt leaves in flight will never come out. */
  end(): void {
    const now = performance.now();
    this.#attempt = undefined;
    this.#isReading = false;
    this.#holds.clear();
    for (const part of this.parts) part.empty(now);
    this.update(now);
  }

  holdsInput(stage: StageGauge, isFull: () => boolean): void {
    this.#holds.set(stage, isFull);
  }

  /** Times work that is no chunk's, such as opening a sink. */
  during<T>(part: StageGauge, work: Promise<T>): Promise<T> {
    part.count(1, performance.now());
    return work.finally(() => part.count(-1, performance.now()));
  }

  /** Times the store's part in a commit to an outside sink. */
  storing<T>(work: Promise<T>): Promise<T> {
    this.#storing.set(true, performance.now());
    return work.finally(() => this.#storing.set(false, performance.now()));
  }

  /** Whether most of its commits' time is the store's. */
  commitsWaitForStore(now: number): boolean {
    return !this.plan.output || this.#storing.at(now) > this.commit.busy.at(now) / 2;
  }

  /** Times the reads. */
  reading(reader: Pick<Reader<unknown>, 'read'>): Pick<Reader<unknown>, 'read'> {
    return {
      read: async (max) => {
        const own = this.#attempt;
        this.#isReading = true;
        this.update();
        const page = await reader.read(max);
        if (own !== this.#attempt) return page;
        this.#isReading = false;
        this.isSourceIdle = typeof page !== 'object' || recordsIn(page) === 0;
        this.update();
        return page;
      },
    };
  }

  /** Times a part's chunks. */
  around<In, Out>(part: StageGauge, operator: OperatorFunction<In, Out>): OperatorFunction<In, Out> {
    const count = (change: 1 | -1): void => {
      const now = performance.now();
      part.count(change, now);
      this.update(now);
    };
    return (chunks) =>
      new Observable<In>((subscriber) =>
        chunks.subscribe({
          next: (chunk) => {
            const outer = this.#running;
            this.#running = part;
            count(1);
            subscriber.next(chunk);
            this.#running = outer;
            this.update();
          },
          error: (error) => subscriber.error(error),
          complete: () => subscriber.complete(),
        }),
      ).pipe(
        operator,
        tap(() => count(-1)),
      );
  }

  readonly update = (now: number = performance.now()): void => {
    const awaited = this.#findAwaited();
    this.input.busy.set(this.#isReading, now);
    if (awaited === this.#awaited) return;
    this.#awaited?.holdsBack.set(false, now);
    awaited?.holdsBack.set(true, now);
    this.#awaited = awaited;
  };

  #findAwaited(): StageGauge | undefined {
    if (this.#running) return this.#running;
    if (!this.#attempt) return undefined;
    const { hasRoom, limitedBy, messagesInFlight } = this.#attempt.intake;
    if (!hasRoom) return limitedBy ?? this.oldestChunk;
    for (const [stage, isFull] of this.#holds) if (isFull()) return stage;
    if (!this.expectsInput) return this.oldestChunk;
    const isStarved = this.plan.input
      ? this.#isReading || this.isSourceIdle
      : (this.plan.stages[0]!.component.gauge?.().depth ?? 0) <= messagesInFlight;
    // Between two chunks, the thread is at work on the newest.
    return isStarved ? this.input : this.parts.find(({ hasChunks }) => hasChunks);
  }
}
