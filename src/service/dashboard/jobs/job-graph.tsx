import type { VNode } from 'preact';
import type { CheckedJob } from '../../http/api-types.ts';
import { route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import type { Live } from '../data/use-live.ts';
import { Diagram } from '../live/diagram.tsx';
import { Card } from '../ui/card.tsx';
import { ChoiceFilter } from '../ui/filters.tsx';
import { Loaded } from '../ui/loaded.tsx';

/** The shape of a job that is not running here: its flow, or its plan and the flow of any step. */
export function JobGraph({ graph }: { graph: Live<CheckedJob> }): VNode {
  const { flow: chosen } = useSignal(route).query;
  const steps = graph.data?.nodes.filter(({ inner }) => inner) ?? [];
  const step = steps.find(({ id }) => id === chosen);
  const tools = (
    <>
      <span class="muted">Rates and charts show while it runs here</span>
      {steps.length > 0 && (
        <ChoiceFilter name="flow" label="Step to show" all="The whole plan" options={steps.map(({ id }) => id)} />
      )}
    </>
  );
  return (
    <Card title={step ? `Flow of ${step.id}` : graph.data?.isPlan ? 'Plan' : 'Flow'} tools={tools}>
      {graph.error && !graph.data ? (
        <p class="padded muted">It can't be drawn before it runs: {graph.error.message}</p>
      ) : (
        <Loaded live={graph}>
          {(whole) => {
            const { nodes, edges } = step?.inner ?? whole;
            return (
              <div class="padded">
                <Diagram nodes={nodes.map((node) => ({ place: node.description, ...node }))} edges={edges} />
              </div>
            );
          }}
        </Loaded>
      )}
    </Card>
  );
}
