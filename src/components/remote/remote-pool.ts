import { BehaviorSubject } from 'rxjs';
import { sleep } from '../../core/clock.ts';
import type { StageContext } from '../../core/component.ts';
import { InterruptedError, kindOf, OutageError, RecordError } from '../../core/errors.ts';
import { follow } from '../../core/follow.ts';
import type { MessageContext } from '../../core/message-context.ts';
import { type ErrorClass, unpackError } from '../../core/packed-error.ts';
import { type RemoteChunk, type RemoteReply, storeIdOf, topicOf } from '../../core/remote-chunk.ts';
import type { ChunkLine } from '../../core/remote.ts';
import { pack, type RemoteSettings, type StageWork } from '../../core/stage-work.ts';
import { countFitting, errorClassesOf, packCalls, settleBatch, type Task } from '../batches.ts';
import type { Call } from '../call.ts';
import type { Executor } from '../executor.ts';
import { refuseSecrets } from './refuse-secrets.ts';

/** A chunk is about this many milliseconds of a worker's time, and at most this many calls. */
const CHUNK = { time: 100, calls: 1024 };

/** For each worker: the chunks that it holds, and one that waits for it in the broker. */
const DEPTH = 3;

/** Workers die for many reasons. After `suspect` deaths a call runs alone, and after `guilty` it is the call's own doing. */
const DEATHS = { suspect: 2, guilty: 5 };

/** Workers are counted this often. */
const LOOK_EVERY = 250;

/** A broker takes 16 MiB by default, and escaping can double a text. */
const MAX_MESSAGE = 4 * 1024 * 1024;

interface Sent {
  tasks: Task[];
  /** When it is sent again, if no chunk waits in the broker. */
  overdueAt: number;
  patience: number;
}

/** Carries a stage's calls out on remote workers. Each chunk has an id, and only the first reply to it counts. */
export class RemotePool<In, Result> implements Executor<In, Result> {
  readonly onlyReads = true;
  readonly width: BehaviorSubject<number>;
  readonly #context: StageContext;
  readonly #settings: RemoteSettings;
  readonly #heading: Omit<RemoteChunk, 'calls'>;
  readonly #waiting: Task[] = [];
  readonly #sent = new Map<string, Sent>();
  readonly #ending = new AbortController();
  #errorClasses: ErrorClass[] = [];
  #line: ChunkLine | undefined;
  #workers = 0;
  #chunkSize: number;
  #lastId = 0;
  #isPlanned = false;

  constructor(context: StageContext, work: StageWork, settings: RemoteSettings) {
    const address = work.address();
    const { job, params, urls, place, stage } = address;
    refuseSecrets(address);
    this.#context = context;
    this.#settings = settings;
    this.#heading = { topic: topicOf(address), digest: settings.digest, storeId: '', job, params, urls, place, stage };
    this.#chunkSize = settings.concurrency;
    this.width = new BehaviorSubject(this.#chunkSize * (DEPTH + 1));
    const unfollow = follow(context.signal, this.#ending);
    void this.#run(work)
      .catch((error: unknown) => this.#ending.abort(error))
      .finally(() => {
        unfollow();
        this.#takeBack();
        for (const task of this.#waiting.splice(0)) task.reject(this.#ending.signal.reason);
      });
  }

  readonly fn = (message: In, context: MessageContext): Promise<Result> => {
    const call = context as Call;
    const result = new Promise<Result>((resolve, reject) => {
      this.#ending.signal.throwIfAborted();
      const text = pack(message, 'the message');
      if (text.length > MAX_MESSAGE / 3 && Buffer.byteLength(text) > MAX_MESSAGE)
        throw new RecordError('it is larger than the 4 MiB that may go to a remote worker');
      this.#waiting.push({ text, call, deaths: 0, resolve: resolve as Task['resolve'], reject });
      this.#planDispatch();
    });
    // The worker keeps the time, so that the wait for one doesn't count.
    return this.#settings.timeout === undefined ? result : call.heldUp(result);
  };

  close(): void {
    this.#ending.abort(new InterruptedError('the stage has ended'));
  }

  /** Keeps a line open and counts the workers. While calls can't be carried out, it says what they wait for. */
  async #run(work: StageWork): Promise<void> {
    const context = this.#context;
    const { signal } = this.#ending;
    this.#errorClasses = await errorClassesOf(work);
    let outage: { since: number; tries: number } | undefined;
    while (!signal.aborted) {
      try {
        await this.#look();
        outage = undefined;
      } catch (error) {
        if (kindOf(error) !== 'outage') throw error;
        if (this.#waiting.length + this.#sent.size > 0) {
          outage ??= { since: context.clock.now(), tries: 0 };
          // Only connecting backs off: a worker that joins is seen at once.
          await context.waitOutOutage(error, outage.since, this.#line ? 1 : ++outage.tries);
          continue;
        }
      }
      await sleep(context.clock, LOOK_EVERY, signal);
    }
  }

  async #look(): Promise<void> {
    const { workers: remote } = this.#settings;
    const { job, topic, stage } = this.#heading;
    if (this.#line?.lost.aborted) {
      const reason: unknown = this.#line.lost.reason;
      this.#takeBack();
      throw reason;
    }
    this.#heading.storeId ||= await storeIdOf(this.#context.shared.records);
    this.#line ??= await remote.openLine(topic, {
      taken: (id) => {
        const sent = this.#sent.get(id);
        if (sent) sent.overdueAt = performance.now() + sent.patience;
      },
      done: (id, reply) => this.#hear(id, reply),
      lost: (id) => this.#bury(id),
    });
    const { workers, untaken } = await this.#line.look();
    this.#workers = workers;
    if (workers === 0)
      throw new OutageError(
        `${stage} has no worker at ${remote.identity}. Start one with millrace serve, on this very version of the module of '${job}'`,
      );
    if (untaken === 0) this.#resendOverdue();
    this.#dispatch();
  }

  #planDispatch(): void {
    if (this.#isPlanned) return;
    this.#isPlanned = true;
    setImmediate(() => {
      this.#isPlanned = false;
      this.#dispatch();
    });
  }

  #dispatch(): void {
    const [waiting, sent, workers] = [this.#waiting, this.#sent, this.#workers];
    const width = Math.max(1, workers) * this.#chunkSize * (DEPTH + 1);
    if (width !== this.width.value) this.width.next(width);
    while (this.#line && waiting.length > 0 && sent.size < workers * DEPTH) {
      // A suspect would take the calls of the worker's other chunk down with it.
      if (sent.size > 0 && (isSuspect(waiting) || isSuspect(sent.values().next().value!.tasks))) return;
      if (waiting.length < this.#chunkSize && sent.size >= workers * (DEPTH - 1)) return;
      const share = Math.max(this.#settings.concurrency, Math.ceil(waiting.length / workers));
      const most = isSuspect(waiting) ? 1 : Math.min(this.#chunkSize, share, waiting.length);
      this.#send(
        `${++this.#lastId}`,
        waiting.splice(0, countFitting(waiting, most)),
        this.#settings.workers.resendAfter,
      );
    }
  }

  #send(id: string, tasks: Task[], patience: number): void {
    this.#sent.set(id, { tasks, patience, overdueAt: performance.now() + patience });
    const chunk: RemoteChunk = { ...this.#heading, calls: packCalls(tasks) };
    // A line that fails is lost, which the next look finds.
    this.#line!.send(id, JSON.stringify(chunk)).catch(() => {});
  }

  /** A worker may have stalled with its connection open, or someone may have emptied the queue. */
  #resendOverdue(): void {
    for (const [id, { tasks, overdueAt, patience }] of this.#sent) {
      if (performance.now() < overdueAt) continue;
      this.#context.log.warn(`nothing has been heard of a chunk of ${tasks.length} for long, so it is sent again`);
      this.#send(id, tasks, 2 * patience);
    }
  }

  #hear(id: string, text: string): void {
    const { tasks } = this.#sent.get(id) ?? {};
    if (!tasks) return;
    const reply = JSON.parse(text) as RemoteReply;
    this.#sent.delete(id);
    if ('refusal' in reply) {
      for (const task of tasks) task.reject(unpackError(reply.refusal, []));
    } else {
      const fits = settleBatch(tasks, reply, this.#errorClasses, CHUNK.time);
      const size = Math.floor(Math.min(fits, 2 * this.#chunkSize, CHUNK.calls));
      this.#chunkSize = Math.max(this.#settings.concurrency, size || 1);
    }
    this.#planDispatch();
  }

  #bury(id: string): void {
    const { tasks } = this.#sent.get(id) ?? {};
    if (!tasks) return;
    this.#sent.delete(id);
    this.#context.log.warn(`a worker has gone, and its chunk of ${tasks.length} goes to another`);
    for (const task of tasks)
      if (++task.deaths === DEATHS.guilty)
        task.reject(new RecordError(`${DEATHS.guilty} workers have died while they had it`));
    this.#waiting.unshift(...tasks.filter(({ deaths }) => deaths < DEATHS.guilty));
    this.#waiting.sort((a, b) => b.deaths - a.deaths);
    this.#planDispatch();
  }

  /** Gives up the line. No reply to what it has sent can come any more. */
  #takeBack(): void {
    void this.#line?.close();
    this.#line = undefined;
    this.#waiting.unshift(...[...this.#sent.values()].flatMap(({ tasks }) => tasks));
    this.#sent.clear();
  }
}

function isSuspect([first]: readonly Task[]): boolean {
  return first!.deaths >= DEATHS.suspect;
}
