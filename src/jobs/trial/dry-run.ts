import { randomUUID } from 'node:crypto';
import { pagesUnder } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { redact } from '../../core/secrets.ts';
import type { Store } from '../../core/store.ts';
import type { DeadLetter } from '../../engine/dead-letter.ts';
import { openStore } from '../../store/open-store.ts';
import { Execution } from '../execution.ts';
import type { Job } from '../job.ts';
import { jobOption, paramsOption, type RunOptions } from '../run-job.ts';
import { dryTrial } from './dry-trial.ts';
import { onlyLooking } from './only-looking.ts';
import { Capture, type Endpoint, forgiving, replaceInputs } from './replace-channels.ts';
import { openThrowawayStore } from './throwaway-store.ts';

/** What a real run would have done. */
export type DryRunEvent =
  | { type: 'write'; sink: Endpoint; value: unknown }
  | { type: 'withheld'; action: string; value?: unknown }
  | { type: 'dead-letter'; letter: DeadLetter };

export interface DryRunOptions extends Pick<RunOptions, 'params' | 'grace' | 'log' | 'near'> {
  /** The real store. It is only read, and only if the job reads a shared queue. */
  store?: RunOptions['store'];
  /** How many records to read from each source. By default all that there are now. */
  limit?: number | undefined;
  /** Gets each event, in order. If it returns a promise, the flow writes no further chunk until that has settled. */
  onEvent: (event: DryRunEvent) => unknown;
}

const dryRunOptions = option.object({
  params: paramsOption,
  limit: option.optional(option.wholeNumber(1)),
  onEvent: option.function,
  store: option.anything,
  near: option.anything,
  grace: option.anything,
  log: option.anything,
});

/**
 * Runs a job from the beginning on a throwaway store. It reads what the job would read, and reports what it would write
 * in place of writing it. A polling job ends once it has caught up.
 */
export function startDryRun(job: Job, options: DryRunOptions): Execution {
  jobOption(job, 'the job to run');
  const { limit = Infinity } = dryRunOptions(options, 'startDryRun()');
  const { onEvent, limit: _limit, store: real, near = '.', ...settings } = options;
  let handled: unknown;
  const report = (event: DryRunEvent): void => void (handled = onEvent(event));
  const withhold = (action: string, value?: unknown): void =>
    report({ type: 'withheld', action: redact(action), ...(value !== undefined && { value }) });
  const capture = new Capture(
    (sink, rows) => rows.forEach((value) => report({ type: 'write', sink, value })),
    () => handled,
  );
  const trial = dryTrial(capture, withhold, {
    rewrite: (flow, path) => {
      const captured = capture.replaceSinks(withoutDelays(job.trial?.rewrite(flow, path) ?? flow, withhold), path);
      return replaceInputs(captured, (input) => ({ ...forgiving(input), source: onlyLooking(input.source, limit) }));
    },
    copyQueues: (store, prefixes) => copyInto(store, prefixes, real, near),
  });
  return new Execution({ ...job, trial }, { ...settings, drain: true, dryRun: { withhold } }, () =>
    openThrowawayStore((letter) => report({ type: 'dead-letter', letter })),
  );
}

async function copyInto(store: Store, prefixes: string[], given: RunOptions['store'], near: string): Promise<void> {
  const real = typeof given === 'object' ? given : await openStore(given, { near, create: false });
  const name = `copy/${randomUUID()}`;
  const fence = { name, token: (await store.lanes.acquire(name, 'the dry run', 0))! };
  try {
    for (const prefix of prefixes)
      for await (const page of pagesUnder(real.state, prefix))
        await store.lanes.commit(fence, { changes: page.map(({ key, value }) => [key, value]) });
  } finally {
    if (real !== given) await real.close();
  }
}

function withoutDelays(plan: FlowPlan, withhold: (action: string) => void): FlowPlan {
  const lanes = plan.lanes.map((lane) => {
    const delays = lane.stages.filter(({ component }) => component.kind === 'delay');
    for (const { id } of delays) withhold(`the wait at ${id}`);
    return { ...lane, stages: lane.stages.filter((stage) => !delays.includes(stage)) };
  });
  return { ...plan, lanes };
}
