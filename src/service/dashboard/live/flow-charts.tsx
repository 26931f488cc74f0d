import type { VNode } from 'preact';
import type { FlowSample, FlowView } from '../../http/api-types.ts';
import { Chart, type Line } from './chart.tsx';
import { clockTime, count, counted, duration } from '../text/format.ts';
import { seriesOf } from './samples.ts';

type Series = ReturnType<typeof seriesOf<FlowSample>>;
type QueueView = FlowView['queues'][number];
type LimiterView = FlowView['limiters'][number];
type QuotaView = LimiterView['quotas'][number];

/** A chart for each queue, and for each quota of each limiter. */
export function FlowCharts({ flow, samples }: { flow: FlowView; samples: readonly FlowSample[] }): VNode | null {
  const { queues, limiters } = flow;
  const series = seriesOf(samples);
  const charts = [
    ...queues.map((queue) => <QueueChart key={`queue ${queue.name}`} queue={queue} series={series} />),
    ...limiters.flatMap((limiter) =>
      [...new Set(limiter.quotas.map(spanOf))].map((span) => (
        <QuotaChart key={`quota ${limiter.name} ${span}`} {...{ limiter, span, series }} />
      )),
    ),
  ];
  return charts.length > 0 ? <div class="charts">{charts}</div> : null;
}

function QueueChart({ queue, series }: { queue: QueueView; series: Series }): VNode {
  const { name, scaling, capacity, oldestAge } = queue;
  const line = (
    label: string,
    tone: Line['tone'],
    kind: Line['kind'],
    pick: (queue: FlowSample['queues'][number]) => number | undefined,
  ): Line => ({
    label,
    tone,
    kind,
    values: series.valuesOf(({ queues }) => {
      const then = queues.find((other) => other.name === name);
      return then && pick(then);
    }),
  });
  const thresholds = scaling && [
    line('Grow above', 'warn', 'threshold', () => scaling.growAbove),
    line('Shrink below', 'good', 'threshold', () => scaling.shrinkBelow),
  ];
  const notes = [
    `room for ${count(capacity)}`,
    scaling && `${scaling.min} to ${counted(scaling.max, 'consumer')}`,
    oldestAge >= 1000 && `oldest ${duration(oldestAge, true)}`,
  ];
  return (
    <Chart
      title={`Queue ${name}`}
      note={notes.filter(Boolean).join(' · ')}
      times={series.times}
      lines={[
        line('Depth', 'active', 'area', ({ depth }) => depth),
        { ...line('Consumers', 'second', 'steps', ({ consumers }) => consumers), most: scaling?.max },
        ...(thresholds ?? []),
      ]}
    />
  );
}

/** A declared and a learned limit on the same window share a chart. */
function spanOf({ window, isPerKey }: QuotaView): string {
  return `${duration(window, window % 1000 === 0)}${isPerKey ? ' by the busiest key' : ''}`;
}

function QuotaChart({ limiter, span, series }: { limiter: LimiterView; span: string; series: Series }): VNode {
  const quotasOf = (of: FlowSample['limiters'][number] | undefined): QuotaView[] =>
    of?.quotas.filter((quota) => spanOf(quota) === span) ?? [];
  const valuesOf = (pick: (quotas: QuotaView[]) => number | undefined): Line['values'] =>
    series.valuesOf(({ limiters }) => pick(quotasOf(limiters.find(({ name }) => name === limiter.name))));
  const limits = [...new Set(quotasOf(limiter).map(({ isLearned }) => isLearned))].map((isLearned): Line => ({
    label: isLearned ? 'Learned limit' : 'Limit',
    tone: isLearned ? 'warn' : 'bad',
    kind: 'threshold',
    values: valuesOf((quotas) => quotas.find((quota) => quota.isLearned === isLearned)?.limit),
  }));
  const notes = [
    limiter.pausedUntil !== undefined && `paused until ${clockTime(limiter.pausedUntil)}`,
    `${count(limiter.waiting)} waiting`,
    counted(limiter.refusals, 'refusal'),
  ];
  return (
    <Chart
      title={`Quota ${limiter.name}`}
      note={notes.filter(Boolean).join(' · ')}
      times={series.times}
      lines={[
        { label: `Used in ${span}`, tone: 'active', kind: 'area', values: valuesOf(([quota]) => quota?.used) },
        ...limits,
      ]}
    />
  );
}
