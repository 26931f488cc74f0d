import { isRealTime } from '../../core/clock.ts';
import { messageOf } from '../../core/errors.ts';
import type { FlowAddress } from '../../core/stage-work.ts';
import type { FlowRun } from '../../engine/flow-run.ts';
import type { StepContext } from '../plan/step-work.ts';
import { type PartitionEnd, type PartitionHost, runPartition } from './run-partition.ts';
import { NotOnThreadError, ThreadHandle } from './thread-handle.ts';

type CrewContext = Pick<StepContext, 'unit' | 'isTrial' | 'address' | 'freshFlow'>;

/** Runs a step's partitions on threads, or on this one if no other can build the flow. */
export class Crew {
  readonly #context: CrewContext;
  readonly #host: PartitionHost;
  readonly #threads: ThreadHandle[] = [];
  readonly #idle: ThreadHandle[] = [];
  #address: FlowAddress | undefined;

  constructor(context: CrewContext, host: PartitionHost) {
    this.#context = context;
    this.#host = host;
    try {
      // A trial has put its own channels and clock in the flow.
      if (!context.isTrial && isRealTime(host.clock)) this.#address = context.address();
    } catch (error) {
      this.#stayHere(error);
    }
  }

  /** Starts threads ahead of their work, so that they load the module while the plan is made. */
  prepare(count: number): void {
    while (this.#address && this.#threads.length < count) this.#idle.push(this.#start(this.#address));
  }

  /** As `runPartition`. `onStart` is called only on this thread. */
  async run(index: number, onStart: (run: FlowRun) => void): Promise<PartitionEnd> {
    if (this.#address) {
      const thread = this.#idle.shift() ?? this.#start(this.#address);
      try {
        return await thread.run(index);
      } catch (error) {
        if (!(error instanceof NotOnThreadError)) throw error;
        if (this.#address) this.#stayHere(error);
      } finally {
        if (thread.isAlive) this.#idle.push(thread);
      }
    }
    return runPartition(this.#host, this.#context.unit, index, this.#context.freshFlow(), onStart);
  }

  async end(): Promise<void> {
    await Promise.all(this.#threads.splice(0).map((thread) => thread.end()));
  }

  #start(address: FlowAddress): ThreadHandle {
    const thread = new ThreadHandle(this.#host, this.#context.unit, address);
    this.#threads.push(thread);
    return thread;
  }

  #stayHere(reason: unknown): void {
    this.#address = undefined;
    this.#host.log.warn(`the partitions share one thread, because ${messageOf(reason)}`);
  }
}
