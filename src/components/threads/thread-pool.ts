import { BehaviorSubject } from 'rxjs';
import type { StageContext } from '../../core/component.ts';
import { FatalError, RecordError } from '../../core/errors.ts';
import type { MessageContext } from '../../core/message-context.ts';
import { type ErrorClass, unpackError } from '../../core/packed-error.ts';
import { type FromThread, pack, type StageAddress, type StageWork } from '../../core/stage-work.ts';
import { addSamples, type Samples } from '../../telemetry/user-metrics.ts';
import { countFitting, errorClassesOf, packCalls, settleBatch, type Task as AnyTask } from '../batches.ts';
import type { Call } from '../call.ts';
import type { Executor } from '../executor.ts';
import { Thread } from './thread.ts';

/** A batch is about this many milliseconds of work, and at most this many calls. */
const BATCH = { time: 40, calls: 256 };

/** A thread has its next batch at hand, so it never waits for the main thread. */
const DEPTH = 2;

/** A call that has timed out gets this long to heed its signal. Then its thread is ended, which also stops a loop. */
const GRACE = 250;

/** After one death a call runs alone. After this many it is the call's own doing. */
const DEATHS = 3;

interface Task extends AnyTask {
  /** Starts its timeout, which doesn't count the wait for a thread. */
  onSent: (() => void) | undefined;
}

interface Slot {
  thread: Thread;
  isReady: boolean;
  /** What it has been sent, oldest first. */
  batches: Task[][];
  /** Set while its call has timed out. */
  graceTimer?: NodeJS.Timeout | undefined;
}

/** Carries a stage's calls out on threads, in batches that follow how long calls take. A thread that dies is replaced. */
export class ThreadPool<In, Result> implements Executor<In, Result> {
  readonly onlyReads = true;
  readonly width: BehaviorSubject<number>;
  readonly #context: StageContext;
  readonly #address: StageAddress;
  readonly #count: number;
  readonly #hasTimeout: boolean;
  readonly #slots = new Set<Slot>();
  readonly #waiting: Task[] = [];
  /** Nothing is sent until they are known. */
  #errorClasses: ErrorClass[] | undefined;
  #batchSize = 1;
  #isPlanned = false;
  #isClosed = false;
  #failure: Error | undefined;

  /** With a timeout a thread gets one call at a time, so that it is known which is running and since when. */
  constructor(context: StageContext, work: StageWork, count: number, hasTimeout: boolean) {
    this.#context = context;
    this.#address = work.address();
    this.#count = count;
    this.#hasTimeout = hasTimeout;
    this.width = new BehaviorSubject(count * (DEPTH + 1));
    this.#startThreads();
    void errorClassesOf(work).then((classes) => {
      this.#errorClasses = classes;
      this.#dispatch();
    });
  }

  readonly fn = (message: In, context: MessageContext): Promise<Result> =>
    new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const call = context as Call;
      const text = pack(message, 'the message');
      const task: Task = { text, call, deaths: 0, onSent: undefined, resolve: resolve as Task['resolve'], reject };
      this.#enqueue([task], this.#waiting.length);
    });

  close(): void {
    this.#isClosed = true;
    for (const slot of this.#slots) this.#remove(slot);
  }

  #enqueue(tasks: Task[], at: number): void {
    if (this.#hasTimeout)
      for (const task of tasks) void task.call.heldUp(new Promise<void>((sent) => (task.onSent = sent)));
    this.#waiting.splice(at, 0, ...tasks);
    if (this.#isPlanned) return;
    this.#isPlanned = true;
    setImmediate(() => {
      this.#isPlanned = false;
      this.#dispatch();
    });
  }

  #startThreads(): void {
    while (this.#slots.size < this.#count) {
      const thread = new Thread(
        { stageAddress: this.#address, logLevel: this.#context.log.level },
        {
          onMessage: (message) => this.#hear(slot, message),
          onDeath: (cause) => this.#bury(slot, cause),
        },
      );
      const slot: Slot = { thread, isReady: false, batches: [] };
      this.#slots.add(slot);
    }
  }

  #dispatch(): void {
    const waiting = this.#waiting;
    if (this.#isClosed || !this.#errorClasses || waiting.length === 0) return;
    this.#startThreads();
    for (let depth = 0; depth < (this.#hasTimeout ? 1 : DEPTH); depth++) {
      for (const slot of this.#slots) {
        if (!slot.isReady || slot.batches.length !== depth || waiting.length === 0) continue;
        if (depth > 0 && (waiting[0]!.deaths > 0 || slot.batches[0]![0]!.deaths > 0)) continue;
        this.#send(slot, waiting.splice(0, this.#nextBatchSize()));
      }
    }
  }

  #nextBatchSize(): number {
    const waiting = this.#waiting;
    if (waiting[0]!.deaths > 0) return 1;
    return countFitting(waiting, Math.min(this.#batchSize, Math.ceil(waiting.length / this.#count)));
  }

  #send(slot: Slot, batch: Task[]): void {
    slot.batches.push(batch);
    slot.thread.send(packCalls(batch));
    if (!this.#hasTimeout) return;
    const [task] = batch as [Task];
    task.onSent!();
    task.call.signal.addEventListener('abort', () => slot.batches[0] === batch && this.#callOff(slot));
  }

  #callOff(slot: Slot): void {
    if (!this.#slots.has(slot)) return;
    slot.thread.send('abort');
    slot.graceTimer = setTimeout(() => {
      this.#remove(slot);
      this.#dispatch();
    }, GRACE);
  }

  #hear(slot: Slot, message: FromThread): void {
    if ('log' in message) {
      const { level, fields, text } = message.log;
      return this.#context.log[level](fields, text);
    }
    if ('cannotStart' in message) return this.#fail(unpackError(message.cannotStart, []) as Error);
    slot.isReady = true;
    if ('results' in message) this.#settle(slot, message);
    this.#dispatch();
  }

  #settle(slot: Slot, { metrics, ...answers }: Extract<FromThread, { took: number }>): void {
    addSamples(metrics as Samples | undefined);
    clearTimeout(slot.graceTimer);
    slot.graceTimer = undefined;
    const fits = settleBatch(slot.batches.shift()!, answers, this.#errorClasses!, BATCH.time);
    if (this.#hasTimeout) return;
    this.#batchSize = Math.max(1, Math.floor(Math.min(fits, 2 * this.#batchSize, BATCH.calls)));
    this.width.next(this.#count * this.#batchSize * (DEPTH + 1));
  }

  #bury(slot: Slot, cause: string): void {
    if (!slot.isReady) return this.#fail(new FatalError(`a thread could not start: ${cause}`));
    this.#remove(slot);
    this.#context.log.warn(`a thread has died, and its calls go to another: ${cause}`);
    const [running = [], ...unstarted] = slot.graceTimer ? [] : slot.batches;
    for (const task of running)
      if (++task.deaths === DEATHS) task.reject(new RecordError(`it ends the thread that it runs on: ${cause}`));
    this.#enqueue([...running.filter(({ deaths }) => deaths < DEATHS), ...unstarted.flat()], 0);
  }

  #remove(slot: Slot): void {
    clearTimeout(slot.graceTimer);
    this.#slots.delete(slot);
    slot.thread.end();
  }

  #fail(error: Error): void {
    this.#failure = error;
    const sent = [...this.#slots].flatMap(({ batches }) => batches.flat());
    this.close();
    for (const task of [...sent, ...this.#waiting.splice(0)]) task.reject(error);
  }
}
