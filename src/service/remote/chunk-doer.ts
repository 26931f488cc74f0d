import { hostname } from 'node:os';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import type { ChannelContext } from '../../core/channel.ts';
import { Deadline } from '../../core/deadline.ts';
import { FatalError, messageOf, OutageError, RecordError, RefusedError } from '../../core/errors.ts';
import { maskError, type PackedError, packError } from '../../core/packed-error.ts';
import { type RemoteChunk, type RemoteReply, storeIdOf } from '../../core/remote-chunk.ts';
import type { ChunkDoer } from '../../core/remote.ts';
import type { Shared } from '../../core/shared.ts';
import type { PackedCall, RemoteSettings, StageWork } from '../../core/stage-work.ts';
import { AwayCall } from '../../jobs/away-call.ts';
import { workIn } from '../../jobs/find-work.ts';
import type { Job } from '../../jobs/job.ts';
import { planOnThread } from '../../jobs/plan/job-plan.ts';
import { paramsAt } from '../../jobs/stage-address.ts';

/** This many stages stay built, each with its parameters. */
const KEPT = 32;

/** A broker takes 16 MiB by default. */
const MAX_REPLY = 15 * 1024 * 1024;

interface BuiltStage {
  work: StageWork;
  settings: RemoteSettings;
  pool: PQueue;
}

interface Site extends Pick<ChannelContext, 'log' | 'signal'> {
  stage: string;
  /** Absent if the reader has another store. */
  shared: Shared | undefined;
}

/** Answers the chunks of one job. It runs nothing but that job, as it was loaded. */
export function chunkDoer(job: Job, topic: string, { log, shared }: ChannelContext): ChunkDoer {
  const built = new Map<string, BuiltStage>();
  let storeId: string | undefined;

  function find(chunk: RemoteChunk): BuiltStage {
    if (chunk.topic !== topic) throw new RefusedError(`its module of '${job.name}' differs from the reader's`);
    const key = JSON.stringify([chunk.stage, chunk.params, chunk.place]);
    const stage = built.get(key) ?? build(chunk);
    built.delete(key);
    built.set(key, stage);
    if (built.size > KEPT) built.delete(built.keys().next().value!);
    if (stage.settings.digest === chunk.digest) return stage;
    throw new RefusedError(`its function of ${chunk.stage} differs from the reader's`);
  }

  function build(chunk: RemoteChunk): BuiltStage {
    const work = workIn(planOnThread(job, paramsAt(chunk), chunk.place), chunk.stage);
    if (!work.remote) throw new RefusedError(`${chunk.stage} is not remote there`);
    return { work, settings: work.remote, pool: new PQueue({ concurrency: work.remote.concurrency }) };
  }

  async function answer(chunk: RemoteChunk, signal: AbortSignal): Promise<RemoteReply> {
    const { work, settings, pool } = find(chunk);
    storeId ??= await storeIdOf(shared.records);
    const { stage } = chunk;
    const site = { stage, log: log.child({ stage }), signal, shared: chunk.storeId === storeId ? shared : undefined };
    let busy = 0;
    const attempt = async (call: PackedCall): Promise<string | PackedError> => {
      signal.throwIfAborted();
      const startedAt = performance.now();
      const deadline =
        settings.timeout === undefined ? undefined : new Deadline({ ...shared, signal }, settings.timeout);
      const result = await new WorkerCall(site, call, deadline).answer(work);
      busy += performance.now() - startedAt;
      return typeof result === 'string' ? result : maskError(result);
    };
    const results = await pool.addAll(chunk.calls.map((call) => () => attempt(call)));
    return { results, took: busy / settings.concurrency };
  }

  return async (text, signal) => {
    try {
      return fitted(await answer(JSON.parse(text) as RemoteChunk, signal));
    } catch (error) {
      signal.throwIfAborted();
      log.warn(`refusing a chunk: ${messageOf(error)}`);
      // No message is at fault, and another worker may do better, so the reader waits.
      const refusal = new OutageError(`the worker ${process.pid} on ${hostname()} refuses it: ${messageOf(error)}`);
      return JSON.stringify({ refusal: maskError(packError(refusal)) } satisfies RemoteReply);
    }
  };
}

/** A reply that the broker would refuse has its large results taken out: alone as bad records, and else to be tried again. */
function fitted(reply: RemoteReply): string {
  const text = JSON.stringify(reply);
  if (!('results' in reply) || Buffer.byteLength(text) <= MAX_REPLY) return text;
  let room = MAX_REPLY - 1024 * reply.results.length;
  const results = reply.results.map((result) => {
    const bytes = Buffer.byteLength(JSON.stringify(result));
    if (bytes <= room) {
      room -= bytes;
      return result;
    }
    const error =
      bytes > MAX_REPLY / 2
        ? new RecordError('its result is too large to come back from a remote worker')
        : new OutageError('the results of its chunk were too large for one reply');
    error.stack = '';
    return packError(error);
  });
  return JSON.stringify({ ...reply, results });
}

class WorkerCall extends AwayCall {
  readonly #site: Site;
  readonly #deadline: Deadline | undefined;

  constructor(site: Site, call: PackedCall, deadline: Deadline | undefined) {
    super(site.stage, call);
    this.#site = site;
    this.#deadline = deadline;
  }

  get log(): Logger {
    return this.#site.log.child({ place: this.headers.place });
  }

  get signal(): AbortSignal {
    return this.#deadline?.signal ?? this.#site.signal;
  }

  /** A quota of each worker's own would flood the provider. */
  get shared(): Shared {
    if (this.#site.shared) return this.#site.shared;
    throw new FatalError(
      'an API client or a limiter shares its quota through the store, so a worker that uses one needs the same --store as the reader',
    );
  }

  override heldUp<T>(wait: Promise<T>): Promise<T> {
    this.#deadline?.pause();
    return wait.finally(() => this.#deadline?.resume());
  }

  protected override within(result: unknown): unknown {
    return this.#deadline?.race(Promise.resolve(result)) ?? result;
  }
}
