import type { VNode } from 'preact';
import type { CheckedJob } from '../../http/api-types.ts';
import { addressOf } from '../data/route.ts';
import { useLive } from '../data/use-live.ts';
import { Diagram } from '../live/diagram.tsx';
import { Card } from '../ui/card.tsx';
import { Loaded } from '../ui/loaded.tsx';

/** The shape of a job that is not running here. */
export function JobGraph({ job }: { job: string }): VNode {
  const graph = useLive<CheckedJob>(addressOf(['jobs', job, 'graph']), Infinity);
  return (
    <Card title="Flow" tools={<span class="muted">Rates and charts show while it runs here</span>}>
      {graph.error && !graph.data ? (
        <p class="padded muted">It can't be drawn before it runs: {graph.error.message}</p>
      ) : (
        <Loaded live={graph}>
          {({ nodes, edges }) => (
            <div class="padded">
              <Diagram nodes={nodes} edges={edges} />
            </div>
          )}
        </Loaded>
      )}
    </Card>
  );
}
