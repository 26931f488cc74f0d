import { once, setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { backoffDelay } from '../../core/backoff.ts';
import { trackCalls } from '../../core/call-scope.ts';
import type { ChannelContext } from '../../core/channel.ts';
import { abortable, sleep, systemClock } from '../../core/clock.ts';
import { messageOf } from '../../core/errors.ts';
import { topicOf } from '../../core/remote-chunk.ts';
import { isRemoteWorkers, type RemoteWorkers } from '../../core/remote.ts';
import type { Store } from '../../core/store.ts';
import type { Job } from '../../jobs/job.ts';
import { validateParams, withScheduled } from '../../jobs/params.ts';
import { JobPlan } from '../../jobs/plan/job-plan.ts';
import { withChannelContext } from '../../jobs/repair/ownership.ts';
import { isMainScript, worksOf } from '../../jobs/stage-address.ts';
import { endsWithin } from '../within.ts';
import { chunkDoer } from './chunk-doer.ts';

export interface RemoteWork {
  /** Takes no more chunks, and gives back those that are not done within the grace. */
  stop(grace: number): Promise<void>;
}

const BACKOFF = { initial: 250, max: 10_000 };

/** Makes this process a worker for the remote stages of its jobs. It needs no lease: the broker shares the chunks out. */
export async function startRemoteWork(jobs: Iterable<Job>, store: Store, log: Logger): Promise<RemoteWork> {
  const stopping = new AbortController();
  setMaxListeners(Infinity, stopping.signal);
  let grace = 0;
  const shifts: Promise<void>[] = [];
  for (const job of jobs) {
    for (const workers of await workersOf(job)) {
      // Also a client that is first made inside a call must find that call.
      trackCalls();
      const jobLog = log.child({ job: job.name });
      shifts.push(
        withChannelContext(store, { log: jobLog, polling: true }, (context) =>
          work(job, workers, context, stopping.signal, () => grace),
        ).catch((error: unknown) => jobLog.error(`it can't take remote chunks: ${messageOf(error)}`)),
      );
    }
  }
  return {
    async stop(given) {
      grace = given;
      stopping.abort();
      await Promise.all(shifts);
    },
  };
}

/** Those that the module exports, and those of the stages that can be built with no parameter or outcome. */
async function workersOf(job: Job): Promise<RemoteWorkers[]> {
  // The program itself can have no remote stage, and its exports aren't there while it awaits this start.
  if (!job.home || isMainScript(job.home.module)) return [];
  const found = Object.values(await job.home.exported().catch(() => ({}))).filter(isRemoteWorkers);
  try {
    const scheduledAt = job.schedule && new Date();
    const { previews } = new JobPlan(job, await validateParams(job, withScheduled(job, {}, scheduledAt)), scheduledAt);
    for (const flow of previews.values())
      for (const { remote } of worksOf(flow).values()) if (remote) found.push(remote.workers);
  } catch {
    // The service reports a job that can't be built.
  }
  return [...new Map(found.map((workers) => [workers.identity, workers])).values()];
}

async function work(
  job: Job,
  workers: RemoteWorkers,
  context: ChannelContext,
  stopping: AbortSignal,
  grace: () => number,
): Promise<void> {
  const topic = topicOf({ ...job.home!, job: job.name });
  const doer = chunkDoer(job, topic, context);
  for (let tries = 1; !stopping.aborted; tries++) {
    const starting = workers.startShift(topic, doer);
    try {
      const shift = await abortable(starting, stopping);
      context.log.info(`taking remote chunks from ${workers.identity}`);
      tries = 1;
      if (!shift.lost.aborted) await once(shift.lost, 'abort', { signal: stopping }).catch(() => {});
      shift.lost.throwIfAborted();
      await endsWithin(
        grace(),
        shift.finish().catch(() => {}),
      );
      await shift.close();
    } catch (error) {
      starting.then((shift) => shift.close()).catch(() => {});
      if (stopping.aborted) return;
      context.log.warn(`waiting to take remote chunks: ${messageOf(error)}`);
      await sleep(systemClock, backoffDelay(tries, BACKOFF), stopping).catch(() => {});
    }
  }
}
