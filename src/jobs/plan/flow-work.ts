import { RefusedError } from '../../core/errors.ts';
import { type FlowPlan, isPartitioned } from '../../core/plan.ts';
import { show } from '../../core/show.ts';
import { type Earlier, isFlow } from './plan.ts';
import type { StepWork } from './step-work.ts';

/** The work of a step that is one flow. */
export function flowWork(flow: (earlier: Earlier) => FlowPlan, kind: string = 'flow'): StepWork<undefined> {
  return {
    kind,
    flow,
    async run(context) {
      const built = context.flow();
      const end = isPartitioned(built)
        ? await (await import('../partitions/partitioned-run.ts')).runPartitioned(context, built)
        : await context.runFlow(context.unit, built);
      return { value: undefined, ...end };
    },
  };
}

/** The refusal reads "`who` a flow that ends with .write(sink), but it `did` …". */
export function refuseUnlessFlow(value: unknown, who: string, did: string): FlowPlan {
  if (isFlow(value)) return value;
  // Nobody will await it, so its failure must not bring the process down.
  if (value instanceof Promise) value.catch(() => {});
  throw new RefusedError(`${who} a flow that ends with .write(sink), but it ${did} ${describe(value)}`);
}

function describe(returned: unknown): string {
  if (returned instanceof Promise) return 'a promise: it must not be async';
  if (typeof returned === 'object' && returned !== null && 'write' in returned) return 'one with no sink';
  return show(returned);
}
