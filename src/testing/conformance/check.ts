import { AssertionError } from 'node:assert';
import type { ChannelContext } from '../../core/channel.ts';
import { systemClock } from '../../core/clock.ts';
import { decode, encode } from '../../core/codec.ts';
import type { DryRun } from '../../core/dry-run.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { redact } from '../../core/secrets.ts';
import type { Store } from '../../core/store.ts';
import { job } from '../../jobs/job.ts';
import { withChannelContext } from '../../jobs/repair/ownership.ts';
import { startJob } from '../../jobs/run-job.ts';
import type { Summary } from '../../jobs/summary.ts';
import { openThrowawayStore } from '../../jobs/trial/throwaway-store.ts';
import { differenceOf } from '../difference.ts';
import { silentLog } from '../rig.ts';

/** One test. Hand both fields to any test runner. */
export interface Check {
  name: string;
  run: () => Promise<void>;
}

/** What the checks put in a place, unless they are told to make records of another form. */
export interface SampleRecord {
  id: number;
  name: string;
}

export function sampleRecord(id: number): SampleRecord {
  return { id, name: id % 3 === 0 ? `Zoë "${id}", 東京\nand 🌊` : `record ${id}` };
}

export function numbered<T>(record: (id: number) => T, count: number, from: number = 1): T[] {
  return Array.from({ length: count }, (_, index) => record(from + index));
}

export function must(isSo: boolean, message: string): asserts isSo {
  if (!isSo) throw new AssertionError({ message });
}

export function mustEqual(what: string, actual: unknown[], expected: unknown[], isOrdered: boolean): void {
  const difference = differenceOf(actual, expected, isOrdered);
  if (difference) throw new AssertionError({ message: `${what}: ${difference}`, actual, expected });
}

export function mustHideSecrets({ identity }: { identity: unknown }): void {
  must(
    typeof identity === 'string' && identity !== '',
    'a channel must have an identity: text that says where it points',
  );
  must(redact(identity) === identity, `the identity is stored and shown, but has a secret in it: ${redact(identity)}`);
}

/** The value as it would come back from the store. */
export function asStored<T>(value: T): T {
  return decode(encode(value)) as T;
}

/** What one check works with. It closes all that the check has opened, the newest first. */
export class Bench {
  readonly store: Store;
  readonly #context: ChannelContext;
  readonly #closers: (() => unknown)[] = [];
  #token = Date.now();

  private constructor(store: Store, context: ChannelContext) {
    this.store = store;
    this.#context = context;
  }

  static check(name: string, polling: boolean, work: (bench: Bench) => Promise<void>): Check {
    async function run(): Promise<void> {
      const store = await openThrowawayStore();
      await withChannelContext(store, { log: silentLog(), polling }, async (context) => {
        const bench = new Bench(store, context);
        await work(bench).finally(() => bench.#close());
      }).finally(() => store.close());
    }
    return { name, run };
  }

  /** Each has a higher token than the last. */
  context(dryRun?: DryRun): ChannelContext & { token: number } {
    return { ...this.#context, shared: { ...this.#context.shared, dryRun }, token: ++this.#token };
  }

  atEnd(close: () => unknown): void {
    this.#closers.push(close);
  }

  /** Runs a flow in the real engine. Runs on one store resume one another. */
  run(build: () => FlowPlan, store: Store = this.store): Promise<Summary> {
    const subject = job({ name: 'conformance', identity: 'params', outageLimit: '10s', build });
    return startJob(subject, { store, drain: true, log: this.#context.log, clock: systemClock }).finished;
  }

  async #close(): Promise<void> {
    // What went wrong first is what is reported.
    for (const close of this.#closers.toReversed())
      await Promise.resolve()
        .then(close)
        .catch(() => {});
  }
}

export function mustEnd({ error }: Summary, when: string): void {
  must(!error, `${when}, the job failed: ${error?.message}`);
}
