import { kindOf } from '../core/errors.ts';
import type { FlowName } from '../core/flow-view.ts';
import { kept } from './built-in.ts';
import { attributesOf, loadTracing, traceWork } from './tracing.ts';

/** What an execution or a step ends with. */
export interface Ended {
  status: string;
  execution?: string | undefined;
  /** Set if an earlier execution had done the work. */
  completedBefore?: boolean | undefined;
  read?: number | undefined;
  written?: number | undefined;
  deadLetters?: number | undefined;
  /** What was thrown, or its report. */
  error?: unknown;
}

const FAILURES = ['failed', 'refused'];
export const SUCCESSES = ['completed', 'drained'] as const;

/** Starts a job's series at 0, since Prometheus sees no increase in a counter's first value. */
export function expectJob(job: string): void {
  kept.active.add([job], 0);
  kept.failed.add([job], 0);
  for (const status of ['completed', ...FAILURES]) kept.executions.add([job, status], 0);
}

/** When the latest that is known of each job happened. */
const notedAt = new Map<string, number>();

/** Notes that an execution, of this process or another, has started or ended at that time. */
export function noteStatus(job: string, status: string, at: number): void {
  if (SUCCESSES.some((success) => success === status)) kept.lastSuccess.raise([job], at / 1000);
  if (at < (notedAt.get(job) ?? 0)) return;
  notedAt.set(job, at);
  kept.failed.set([job], Number(FAILURES.includes(status) || status === 'interrupted'));
}

/** Runs an execution inside its span, and counts and times it by its status. */
export function observeJob<T extends Ended>(job: string, work: () => Promise<T>): Promise<T> {
  expectJob(job);
  kept.active.add([job], 1);
  noteStatus(job, 'running', Date.now());
  const observed = (): Promise<T> =>
    observe(`job ${job}`, { job }, work, ({ status, completedBefore }, seconds) => {
      kept.active.add([job], -1);
      kept.executions.add([job, completedBefore ? 'completed-before' : status], 1);
      if (completedBefore || status === 'running-elsewhere') return;
      kept.executionTime.observe([job], seconds);
      noteStatus(job, status, Date.now());
    });
  return loadTracing()?.then(observed) ?? observed();
}

/** The same for a step. One that rejects has failed. */
export function observeStep<T extends Ended>(name: { job: string; step: string }, work: () => Promise<T>): Promise<T> {
  const { job, step } = name;
  return observe(`step ${step}`, name, work, ({ status }, seconds) => {
    kept.steps.add([job, step, status], 1);
    kept.stepTime.observe([job, step], seconds);
  });
}

function observe<T extends Ended>(
  title: string,
  name: FlowName,
  work: () => Promise<T>,
  count: (ended: Ended, seconds: number) => void,
): Promise<T> {
  const startedAt = performance.now();
  return traceWork(title, attributesOf(name), async (span) => {
    const ended = await work().catch((error: unknown) => {
      count({ status: kindOf(error) === 'interrupted' ? 'stopped' : 'failed' }, (performance.now() - startedAt) / 1000);
      throw error;
    });
    count(ended, (performance.now() - startedAt) / 1000);
    const { status, execution, read, written, deadLetters, error } = ended;
    span?.set({
      'millrace.status': status,
      'millrace.execution': execution,
      'millrace.read': read,
      'millrace.written': written,
      'millrace.dead_letters': deadLetters,
    });
    if (FAILURES.includes(status)) span?.fail(status, (error as Partial<Error> | undefined)?.message);
    return ended;
  });
}
