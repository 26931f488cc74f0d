import type { VNode } from 'preact';
import type { LiveView } from '../../http/api-types.ts';
import { addressOf, linkTo, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { useLive } from '../data/use-live.ts';
import { isTrouble } from '../text/waits.ts';
import { Card } from '../ui/card.tsx';
import { ChoiceFilter } from '../ui/filters.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { nameOf, withPast } from './flow-past.ts';
import { LiveFlow } from './live-flow.tsx';

/** One of an execution's running flows: the one that the address names, else one in trouble, else the first. */
export function LiveFlows({ execution, hasLink }: { execution: string; hasLink?: boolean }): VNode | null {
  const since = (time: number): string => addressOf(['executions', execution, 'live'], { since: Math.floor(time) });
  const live = useLive<LiveView>(since(0), 1000, {
    address: ({ flows }) => since(flows[0]?.at ?? 0),
    merge: (shown, reply) => ({ flows: reply.flows.map((flow) => withPast(flow, shown.flows)) }),
  });
  const { flow: chosen } = useSignal(route).query;
  if (!live.data) {
    return (
      <Card title="Flow">
        <Loaded live={live}>{() => null}</Loaded>
      </Card>
    );
  }
  const { flows } = live.data;
  const flow =
    flows.find((each) => nameOf(each) === chosen) ?? flows.find(({ waitingFor }) => isTrouble(waitingFor)) ?? flows[0];
  if (!flow) return null;
  const name = nameOf(flow);
  const tools = (
    <>
      {flows.length > 1 && (
        <ChoiceFilter
          name="flow"
          label="Flow to show"
          all={`Any of ${flows.length} running flows`}
          options={flows.map(nameOf)}
        />
      )}
      {hasLink && <a href={linkTo(['executions', execution])}>Counts and logs</a>}
    </>
  );
  return <LiveFlow key={name} title={name ? `Flow of ${name}` : 'Flow'} flow={flow} tools={tools} />;
}
