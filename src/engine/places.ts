import { type FileLine, type Lineage, lineageOf, type Origin } from '../core/origin.ts';
import { placeIn } from '../core/page.ts';
import type { FlowPlan, Input } from '../core/plan.ts';

/** The source that a message came from, unless that has left the flow since. */
export function inputOf({ lanes }: FlowPlan, { input }: Lineage): Input | undefined {
  return (input === undefined ? lanes[0] : lanes.find(({ name }) => name === input))?.input;
}

/** Words for where a message came from, such as `payments.csv line 7, part 2`. */
export function placeOf(plan: FlowPlan, origin: Origin): string {
  const lineage = lineageOf(origin);
  const source = inputOf(plan, lineage)?.source;
  const root = source ? placeIn(source, lineage.key) : `${lineage.input} record ${lineage.key}`;
  const splits = lineage.steps.filter(({ isDerived }) => !isDerived);
  const counted = splits.findLastIndex(({ place }) => place === undefined) + 1;
  const path = splits.slice(0, counted).map(({ index }) => index + 1);
  const places = splits.slice(counted).map(({ place }) => place);
  return [root, ...(counted > 0 ? [`part ${path.join('.')}`] : []), ...places].join(', ');
}

export function locate(plan: FlowPlan, origin: Origin): FileLine | undefined {
  const lineage = lineageOf(origin);
  return lineage.steps.findLast(({ at }) => at)?.at ?? inputOf(plan, lineage)?.source.locate?.(lineage.key);
}

/** Names a message within its instance, the same in every execution. */
export function idOf(instance: string, origin: Origin): string {
  const { input, key, steps } = lineageOf(origin);
  let id = `${instance}/${input === undefined ? '' : `${input}:`}${encodeURIComponent(String(key).toWellFormed())}`;
  // A replay keeps the id, unless the message was corrected: a provider refuses a key that comes with another payload.
  for (const { index, isDerived, replay } of steps) if (!replay || index > 0) id += `${isDerived ? '+' : '/'}${index}`;
  return id;
}
