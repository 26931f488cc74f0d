import { realDate } from '../../core/clock.ts';
import { kindOf } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import type { Change } from '../../engine/delivery.ts';
import { stepChange, type StepRecord } from '../execution-record.ts';
import type { StepContext } from '../plan/step-work.ts';
import { tallyOf } from '../summary.ts';
import type { Standing } from './standing.ts';

/** What history shows as one line: a partition, the consolidation, or with no id, the step. */
export interface Listed {
  id: string | undefined;
  kind: string;
  description?: string | undefined;
  standing?: Standing;
}

/** Keeps a step's partitions in the history of its execution. */
export class PartitionHistory {
  readonly #context: StepContext;

  constructor(context: StepContext) {
    this.#context = context;
  }

  passedOver(listed: Listed): Change[] {
    const now = realDate(this.#context.host.clock);
    return this.#changes(listed, { status: 'passed-over', startedAt: now, endedAt: now });
  }

  /** The first commit is under the execution's lease, so one that has been taken over starts no more work. */
  async around<T>(listed: Listed, work: () => Promise<T>): Promise<T> {
    const startedAt = realDate(this.#context.host.clock);
    const end = (ending: Pick<StepRecord, 'status' | 'error'>): Promise<void> =>
      this.#context.commit(
        this.#changes(listed, { ...ending, startedAt, endedAt: realDate(this.#context.host.clock) }),
      );
    await this.#context.commit(this.#changes(listed, { status: 'running', startedAt }));
    let result: T;
    try {
      result = await work();
    } catch (error) {
      await end(
        kindOf(error) === 'interrupted' ? { status: 'stopped' } : { status: 'failed', error: reportOf(error) },
      ).catch(() => {});
      throw error;
    }
    await end({ status: 'completed' });
    return result;
  }

  #changes(
    { id, kind, description, standing }: Listed,
    facts: Pick<StepRecord, 'status' | 'startedAt' | 'endedAt' | 'error'>,
  ): Change[] {
    const { shownAs } = this.#context.host;
    if (shownAs?.execution === undefined) return [];
    // The checkpoints of a consolidation would count each row again.
    const work = kind === 'partition' ? standing?.unit.instance : undefined;
    const totals = standing && (facts.endedAt || !work) ? tallyOf(standing.checkpoints) : undefined;
    const record = { name: shownAs.step ?? '', partition: id, kind, description, work, totals, ...facts };
    return [stepChange(shownAs.execution, record)];
  }
}
