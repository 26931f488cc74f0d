import type { ComponentChildren, VNode } from 'preact';
import type { FlowSample, FlowView } from '../../http/api-types.ts';
import { brief, count, rate } from '../text/format.ts';
import { WAITS, waitText } from '../text/waits.ts';
import { Card } from '../ui/card.tsx';
import { Relative } from '../ui/time.tsx';
import { Diagram } from './diagram.tsx';
import { FlowCharts } from './flow-charts.tsx';
import { KEPT_FOR, rateOf, withSample } from './samples.ts';

type Stage = FlowView['stages'][number];

/** A running flow: what it waits for, its stages with their rates, and its charts. */
export function LiveFlow({ title, flow, tools }: { title: string; flow: FlowView; tools: ComponentChildren }): VNode {
  const samples = withSample<FlowSample>(flow.past ?? [], flow, KEPT_FOR);
  const wait = flow.waitingFor;
  return (
    <>
      <Card title={title} tools={tools}>
        <p class="verdict" data-tone={wait ? WAITS[wait.kind].tone : 'active'}>
          <span class="dot" />
          <strong>{waitText(wait)}</strong>
          {wait && (
            <span class="muted">
              {WAITS[wait.kind].meaning}
              {wait.since !== undefined && (
                <>
                  {' '}
                  It began <Relative time={wait.since} />.
                </>
              )}
              {wait.retryAt !== undefined && (
                <>
                  {' '}
                  Next try: <Relative time={wait.retryAt} />.
                </>
              )}
            </span>
          )}
        </p>
        <div class="padded">
          <Diagram
            nodes={flow.stages}
            edges={flow.edges}
            detailOf={(stage) => ({
              tone: wait?.stage === stage.id ? WAITS[wait.kind].tone : undefined,
              content: <StageFigures stage={stage} wait={wait} samples={samples} />,
            })}
          />
        </div>
      </Card>
      <FlowCharts flow={flow} samples={samples} />
    </>
  );
}

interface FiguresProps {
  stage: Stage;
  wait: FlowView['waitingFor'];
  samples: readonly FlowSample[];
}

function StageFigures({ stage, wait, samples }: FiguresProps): VNode {
  const { id, counts, holds } = stage;
  const perSecond = rateOf(samples, ({ stages }) => stages.find((other) => other.id === id)?.counts.out ?? 0);
  const all = Object.entries(counts).map(([name, value]) => `${name} ${count(value)}`);
  return (
    <>
      {wait?.stage === id && <span class="mark">{WAITS[wait.kind].mark}</span>}
      <div class="figures" title={all.join(', ')}>
        <span class="rate">{perSecond === undefined ? '–' : rate(perSecond)}</span>
        <small class="muted">{brief(counts.out)} out</small>
      </div>
      <small class="asides one-line muted">
        {counts.dead > 0 && (
          <span class="toned" data-tone="bad">
            {brief(counts.dead)} failed
          </span>
        )}
        {holds > 0 && <span>{brief(holds)} held</span>}
        {counts.filtered > 0 && <span>{brief(counts.filtered)} filtered</span>}
      </small>
    </>
  );
}
