import type { VNode } from 'preact';
import type { FlowView, LimiterView, QueueView, QuotaView } from '../../../core/flow-view.ts';
import { Chart, type Line } from './chart.tsx';
import { clockTime, count, counted, duration } from '../text/format.ts';
import { seriesOf } from './samples.ts';

type Series = ReturnType<typeof seriesOf<FlowView>>;

/** A chart for each queue, and for each quota of each limiter. */
export function FlowCharts({ samples }: { samples: readonly FlowView[] }): VNode | null {
  const { queues, limiters } = samples.at(-1)!;
  const series = seriesOf(samples);
  const charts = [
    ...queues.map((queue) => <QueueChart key={`queue ${queue.name}`} queue={queue} series={series} />),
    ...limiters.flatMap((limiter) =>
      limiter.quotas.map((quota, index) => (
        <QuotaChart key={`quota ${limiter.name} ${index}`} {...{ limiter, quota, index, series }} />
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
    pick: (queue: QueueView) => number | undefined,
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
        line('Consumers', 'second', 'steps', ({ consumers }) => consumers),
        ...(thresholds ?? []),
      ]}
    />
  );
}

function QuotaChart(props: { limiter: LimiterView; quota: QuotaView; index: number; series: Series }): VNode {
  const { limiter, quota, index, series } = props;
  const valuesOf = (field: 'used' | 'limit'): Line['values'] =>
    series.valuesOf(({ limiters }) => limiters.find(({ name }) => name === limiter.name)?.quotas[index]?.[field]);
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
        {
          label: `Used in ${duration(quota.window, quota.window >= 1000)}${quota.isPerKey ? ' by the busiest key' : ''}`,
          tone: 'active',
          kind: 'area',
          values: valuesOf('used'),
        },
        {
          label: quota.isLearned ? 'Learned limit' : 'Limit',
          tone: 'bad',
          kind: 'threshold',
          values: valuesOf('limit'),
        },
      ]}
    />
  );
}
