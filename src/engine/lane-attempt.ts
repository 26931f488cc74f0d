import { setMaxListeners } from 'node:events';
import {
  catchError,
  EMPTY,
  find,
  firstValueFrom,
  fromEvent,
  type Observable,
  type OperatorFunction,
  pipe,
  takeUntil,
  tap,
} from 'rxjs';
import type { Reader, SourceContext } from '../core/channel.ts';
import type { Chunk, Ending } from '../core/chunk.ts';
import { abortable } from '../core/clock.ts';
import { WRITE } from '../core/counts.ts';
import { InterruptedError, kindOf } from '../core/errors.ts';
import { follow } from '../core/follow.ts';
import { inOrder } from '../core/in-order.ts';
import { keys, scanValues } from '../core/keyspace.ts';
import type { Input, LanePlan } from '../core/plan.ts';
import type { Fence } from '../core/store.ts';
import type { LaneGauge } from '../telemetry/lane-gauge.ts';
import { traceCall } from '../telemetry/tracing.ts';
import type { Checkpoint } from './checkpoint.ts';
import { Committer } from './committer.ts';
import { Intake } from './intake.ts';
import { placeOf } from './places.ts';
import type { RunContext } from './run-context.ts';
import { SourceFeed } from './source-feed.ts';
import { createStageContext, type LaneSignals } from './stage-context.ts';
import { stageOperator } from './stage-operator.ts';

/** If no chunk comes for this long, an empty one lets the store catch up with the sink. */
const LONGEST_PUT_OFF = 100;

/** A lane that has had nothing to do for this long is well. A source may say that it is idle before it has connected. */
const REST = 1000;

/** One run of a lane under one token: `intake.pipe(...stages, commit)`, from its checkpoint until it ends or fails. */
export class LaneAttempt {
  readonly #run: RunContext;
  readonly #lane: LanePlan;
  readonly #stop = new AbortController();
  readonly #abort = new AbortController();
  readonly #signals: LaneSignals;
  readonly #unfollow: (() => void)[];
  readonly #intake: Intake;
  readonly #gauge: LaneGauge;
  #feed: SourceFeed | undefined;
  #failure: { error: unknown } | undefined;

  constructor(run: RunContext, lane: LanePlan) {
    this.#run = run;
    this.#lane = lane;
    this.#gauge = run.gauge.laneOf(lane);
    this.#signals = { stopping: this.#stop.signal, signal: this.#abort.signal };
    this.#unfollow = [follow(run.stopping, this.#stop), follow(run.signal, this.#abort)];
    // Every call in flight may listen.
    setMaxListeners(Infinity, this.#signals.stopping, this.#signals.signal);
    this.#intake = new Intake(run, lane, this.#signals.stopping);
  }

  get hasRested(): boolean {
    return this.#intake.idleFor >= REST;
  }

  get hasChunkInFlight(): boolean {
    return this.#intake.credits.hasChunkInFlight;
  }

  /** Resolves with how the input ended. Rejects with `InterruptedError` if it was stopped before that. */
  async run(fence: Fence): Promise<Ending> {
    const { stopping, signal } = this.#signals;
    const gauge = this.#gauge;
    let committer: Committer | undefined;
    let reader: Reader<unknown> | undefined;
    let ending: Ending;
    let isComplete: boolean;
    try {
      const recovery = Committer.recover(this.#run, this.#lane, fence, signal);
      committer = await gauge.during(
        gauge.commit,
        opened(recovery, signal, (late) => late.close(false)),
      );
      const opening = this.#openReader(committer.checkpoint, fence);
      reader = await opened(opening, stopping, (late) => late?.close());
      const last = await firstValueFrom(this.#pipeline(committer, reader, fence)).finally(() => gauge.end());
      if (!last) throw this.#failure?.error ?? stopping.reason;
      ending = last;
      gauge.hasEnded = true;
      isComplete = await this.#run.finishLine.cross(this.#lane, ending, stopping);
    } catch (error) {
      // What went wrong first is what is reported.
      await Promise.allSettled([this.#close(reader), committer?.close(false)]);
      throw error;
    }
    await gauge.during(gauge.commit, committer.close(isComplete)).finally(() => this.#close(reader));
    return ending;
  }

  async #openReader({ source: mark }: Checkpoint, { token }: Fence): Promise<Reader<unknown> | undefined> {
    const { plan, log, store, instance, drain } = this.#run;
    const { input } = this.#lane;
    if (!input) return undefined;
    const context: SourceContext = {
      polling: input.polling !== undefined,
      pollEvery: drain ? undefined : input.polling?.every,
      wake: () => this.#feed?.wake(),
      showsKeys: plan.lanes.some(({ stages }) =>
        stages.some(({ component }) => component.calls && !component.ignoresContext),
      ),
      instance,
      token,
      state: { values: (prefix) => scanValues(store.state, statePrefixOf(instance, input) + prefix) },
      hasKeyPrefix: input.source.keyPrefix !== undefined,
      log,
      shared: this.#run.shared,
      waits: this.#gauge.input,
      signal: this.#signals.signal,
    };
    return input.source.openReader(context, mark?.position);
  }

  #pipeline(
    committer: Committer,
    reader: Reader<unknown> | undefined,
    { token }: Fence,
  ): Observable<Ending | undefined> {
    const run = this.#run;
    const intake = this.#intake;
    const gauge = this.#gauge;
    const { input } = this.#lane;
    const feed = (this.#feed =
      input &&
      reader &&
      new SourceFeed(
        gauge.reading(reader),
        {
          input,
          isFirst: this.#lane === run.plan.lanes[0],
          drain: run.drain,
          clock: run.clock,
          recordsRead: committer.checkpoint.counts[input.id]?.in ?? 0,
          ended: !input.polling && committer.checkpoint.hasEnded ? 'complete' : run.finishLine.endingOf(this.#lane),
          statePrefix: statePrefixOf(run.instance, input),
          placeOf: (origin) => placeOf(run.plan, origin),
        },
        intake.news.notify,
      ));

    gauge.begin(intake.credits, () => feed?.ending !== undefined);
    intake.credits.onChange = gauge.update;

    const commit = async (chunk: Chunk): Promise<Ending | undefined> => {
      const { ledger } = chunk;
      this.#signals.signal.throwIfAborted();
      const startedAt = performance.now();
      if (ledger.source && reader?.committing) await reader.committing(ledger.source.position);
      await this.#traced(chunk, () => committer.commit(chunk));
      intake.wakeAt(WRITE, committer.hasPutOff ? run.clock.now() + LONGEST_PUT_OFF : undefined);
      intake.committed(ledger, performance.now() - startedAt);
      if (ledger.source) await reader?.committed?.(ledger.source.position);
      return ledger.ending;
    };

    const limitIntake = (room: () => number): void => intake.credits.limitBy(room, gauge.commit);
    const commits = pipe(
      // What the sink starts early may hold a connection or a lock, which a source that acknowledges could need first.
      tap((chunk: Chunk) => reader?.committed === undefined && committer.expect(chunk)),
      inOrder({ limitIntake, roomChanged: intake.news.notify }, commit),
    );

    return this.#lane.stages
      .reduce((chunks, stage, index) => {
        const gauges = { lane: gauge, stage: gauge.stages[index]! };
        const context = createStageContext(run, this.#lane, stage, intake, this.#signals, token, gauges);
        return chunks.pipe(gauge.around(gauges.stage, stageOperator(stage, context)), this.#endOnError());
      }, intake.chunks(feed).pipe(this.#endOnError()))
      .pipe(
        gauge.around(gauge.commit, commits),
        takeUntil(fromEvent(this.#signals.signal, 'abort')),
        find((ending) => ending !== undefined),
      );
  }

  /** A commit that takes rows to the outside has a span. */
  #traced({ values }: Chunk, commit: () => Promise<void>): Promise<void> {
    const { output, destination } = this.#lane;
    if (!output || values.length === 0) return commit();
    const { id, identity } = destination!;
    const attributes = { 'millrace.stage': id, 'millrace.sink': identity, 'millrace.rows': values.length };
    return traceCall(() => ({ name: `commit ${id}`, attributes }), commit);
  }

  /**
   * Turns an error into the end of the stream, so that the chunks ahead of it still commit. A chunk that has more bad
   * records than may commit is such an error, so that later stages make no calls for it.
   */
  #endOnError(): OperatorFunction<Chunk, Chunk> {
    return pipe(
      tap(({ ledger }: Chunk) => this.#run.policy.checkSkipLimit(ledger)),
      catchError((error) => {
        if (kindOf(error) !== 'interrupted') this.#failure ??= { error };
        this.#stop.abort(new InterruptedError('the lane is stopping'));
        return EMPTY;
      }),
    );
  }

  async #close(reader: Reader<unknown> | undefined): Promise<void> {
    const reason = new InterruptedError('the lane has ended');
    this.#stop.abort(reason);
    this.#abort.abort(reason);
    for (const unfollow of this.#unfollow) unfollow();
    await reader?.close();
  }
}

/** Stops waiting when the signal fires. What opens after that is closed, since nobody else will. */
function opened<T>(opening: Promise<T>, signal: AbortSignal, close: (late: T) => unknown): Promise<T> {
  return abortable(opening, signal).catch((error: unknown) => {
    opening.then(close).catch(() => {});
    throw error;
  });
}

function statePrefixOf(instance: string, { id, source }: Input): string {
  return source.keyPrefix ?? keys.stage(instance, id);
}
