import type { FlowSample, FlowView } from '../../http/api-types.ts';
import { pathText } from '../text/format.ts';
import { KEPT_FOR, withSample } from './samples.ts';

/** Tells a running flow from the others of its execution. */
export function nameOf({ step, partition, shard }: FlowView): string {
  return pathText(step, partition && `partition ${partition}`, shard && `shard ${shard}`);
}

/** The service's samples fill the time in which the page took none of its own. */
export function withPast(flow: FlowView, shown: FlowView[]): FlowView {
  const before = shown.find((other) => nameOf(other) === nameOf(flow));
  if (!before) return flow;
  const { past = [], ...last } = before;
  const samples = [last, ...(flow.past ?? [])].reduce<readonly FlowSample[]>(
    (all, sample) => withSample(all, sample, KEPT_FOR),
    past,
  );
  return { ...flow, past: [...samples] };
}
