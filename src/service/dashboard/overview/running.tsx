import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Execution, FlowBrief, Overview } from '../../http/api-types.ts';
import { linkTo } from '../data/route.ts';
import { rateOf, withSample } from '../live/samples.ts';
import { count, paramsText, rate } from '../text/format.ts';
import { isTrouble, WAITS, waitText } from '../text/waits.ts';
import { Card } from '../ui/card.tsx';
import { Paged } from '../ui/pager.tsx';
import { Table } from '../ui/table.tsx';
import { Elapsed } from '../ui/time.tsx';

export function Running({ overview: { running, flows, service } }: { overview: Overview }): VNode {
  const written = new Map(running.map(({ id, totals }) => [id, totals.written]));
  const taken = useRef<readonly { at: number; written: typeof written }[]>([]);
  const samples = (taken.current = withSample(taken.current, { at: Date.parse(service.now), written }, 10_000));
  const rateText = ({ id }: Execution): string => {
    const perSecond = rateOf(
      samples.filter((sample) => sample.written.has(id)),
      (sample) => sample.written.get(id)!,
    );
    return perSecond === undefined ? '–' : rate(perSecond);
  };
  return (
    <Card title="Running now">
      <Paged items={running} size={10} name="running">
        {(rows) => (
          <Table
            rows={rows}
            keyOf={({ id }) => id}
            columns={[
              {
                title: 'Job',
                kind: 'name',
                cell: ({ id, job, params }) => (
                  <>
                    <a href={linkTo(['executions', id])}>{job}</a>
                    <div class="muted clamped">{paramsText(params)}</div>
                  </>
                ),
              },
              {
                title: 'Now',
                kind: 'long',
                cell: (row) => <Doing execution={row} flows={flows.filter(({ execution }) => execution === row.id)} />,
              },
              { title: 'Read', kind: 'number', cell: ({ totals }) => count(totals.read) },
              { title: 'Written', kind: 'number', cell: ({ totals }) => count(totals.written) },
              { title: 'Rate', kind: 'number', cell: rateText },
              { title: 'For', kind: 'number', cell: ({ startedAt }) => <Elapsed since={startedAt} /> },
            ]}
          />
        )}
      </Paged>
    </Card>
  );
}

function Doing({ execution, flows }: { execution: Execution; flows: FlowBrief[] }): VNode {
  if (execution.status === 'stopping') return <>Stopping, once the work in flight has committed</>;
  const flow = flows.find(({ waitingFor }) => isTrouble(waitingFor)) ?? flows[0];
  if (!flow) return <span class="muted">Running a task, or in another process</span>;
  const wait = flow.waitingFor;
  return (
    <div class="doing" data-tone={wait ? WAITS[wait.kind].tone : 'active'}>
      <span class="dot" />
      <span class="clamped">
        {flow.step && <strong>{flow.step}: </strong>}
        {waitText(wait)}
        {flows.length > 1 && <span class="muted"> (and {count(flows.length - 1)} more)</span>}
      </span>
    </div>
  );
}
