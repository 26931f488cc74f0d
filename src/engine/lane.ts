import type { Ending } from '../core/chunk.ts';
import { kindOf, messageOf } from '../core/errors.ts';
import type { LanePlan } from '../core/plan.ts';
import { UnhealthyError } from './failure-policy.ts';
import { LaneAttempt } from './lane-attempt.ts';
import type { Lease } from './lease.ts';
import { RetriedError, Retries } from './retries.ts';
import type { RunContext } from './run-context.ts';

/** How long an unhealthy service waits before it tries the same messages again. */
const UNHEALTHY_PAUSE = 60_000;

/** Runs a lane to its end. After an outage of its source, sink or store, it recovers as it would after a crash. */
export async function runLane(run: RunContext, lane: LanePlan, lease: Lease): Promise<Ending> {
  const { clock, outages, stopping } = run;
  const gauge = run.gauge.laneOf(lane);
  let outage: { since: number; tries: number; progress: string } | undefined;
  let rests = 0;
  let owesChunk = false;
  const retries = new Retries(run, lane);
  function failUnlessReplayed(error: unknown): void {
    if (!run.suspects.blame(lane.name, error)) throw error;
  }
  for (;;) {
    stopping.throwIfAborted();
    let attempt: LaneAttempt | undefined;
    try {
      if (!run.blankLanes.has(lane.name)) await lease.retake();
      attempt = new LaneAttempt(run, lane);
      return await attempt.run({ name: lease.name, token: lease.token });
    } catch (error) {
      // It is the same trouble until the lane commits, or finds nothing to do. A chunk that failed has to commit.
      if (attempt?.hasRested && !owesChunk) rests++;
      owesChunk = attempt?.hasChunkInFlight ?? owesChunk;
      const progress = JSON.stringify([run.checkpoints.get(lane.name)?.counts ?? {}, rests]);
      if (error instanceof UnhealthyError && !run.drain) {
        run.log.error({ unhealthy: true }, messageOf(error));
        await outages.pause(
          `paused as unhealthy: ${error.fault.error.message}`,
          UNHEALTHY_PAUSE,
          stopping,
          gauge.trouble,
          { kind: 'unhealthy' },
        );
      } else if (error instanceof RetriedError) {
        await retries.waitAfter(error, progress).catch(failUnlessReplayed);
      } else if (kindOf(error) === 'outage') {
        if (outage?.progress !== progress) outage = { since: clock.now(), tries: 0, progress };
        await outages.waitOut(error, outage.since, ++outage.tries, stopping, gauge.trouble);
      } else {
        failUnlessReplayed(error);
      }
    }
  }
}
