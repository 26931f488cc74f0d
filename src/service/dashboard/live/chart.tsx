import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { useSignal } from '../data/signal.ts';
import { theme } from '../shell/theme.tsx';
import { brief, clockTime, count } from '../text/format.ts';
import type { Tone } from '../ui/tone.ts';
import { useWidth } from '../ui/use-width.ts';

export interface Line {
  label: string;
  tone: Tone;
  /** An `area` is the measure itself, a `threshold` is dashed, and `steps` have their own scale on the right. */
  kind: 'area' | 'threshold' | 'steps';
  values: (number | null)[];
  /** For steps: the top of their scale. */
  most?: number | undefined;
}

interface Props {
  title: string;
  note?: string | undefined;
  /** In milliseconds, one for each value of a line. */
  times: number[];
  lines: Line[];
}

const HEIGHT = 170;
const SHORTEST_SPAN = 30_000;
const WHOLE_STEPS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

/** Lines over time. The legend has their latest values, or those under the pointer. */
export function Chart({ title, note, times, lines }: Props): VNode {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const [pointed, setPointed] = useState<number>();
  const width = useWidth(box);
  const data: uPlot.AlignedData = [times, ...lines.map(({ values }) => values)];

  useLayoutEffect(() => {
    if (width === 0) return undefined;
    const chart = new uPlot({ ...optionsFor(box.current!, lines, setPointed), width }, data, box.current!);
    plot.current = chart;
    return () => {
      plot.current = undefined;
      chart.destroy();
    };
  }, [useSignal(theme), width, lines.map(({ label }) => label).join()]);
  useLayoutEffect(() => plot.current?.setData(data), [times.at(-1)]);

  return (
    <figure class="card chart" aria-label={title}>
      <figcaption>
        <h3>{title}</h3>
        <span class="muted">{pointed === undefined ? note : `at ${clockTime(times[pointed] ?? 0)}`}</span>
      </figcaption>
      <dl class="legend">
        {lines.map(({ label, tone, kind, values }) => (
          <div key={label} data-tone={tone} class={kind}>
            <dt>{label}</dt>
            <dd>{valueText(values.at(pointed ?? -1))}</dd>
          </div>
        ))}
      </dl>
      <div ref={box} class="plot" aria-hidden="true" />
    </figure>
  );
}

function valueText(value: number | null | undefined): string {
  return typeof value === 'number' ? count(value) : '–';
}

function optionsFor(box: HTMLElement, lines: Line[], point: (index?: number) => void): Omit<uPlot.Options, 'width'> {
  // A canvas can't read the style sheet's colours, so the legend lends them.
  const colours = [...box.parentElement!.querySelectorAll('.legend dt')].map(
    (name) => getComputedStyle(name, '::before').borderTopColor,
  );
  const { color, borderTopColor, fontFamily } = getComputedStyle(box);
  const axis: uPlot.Axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false }, grid: { show: false } };
  const amounts: uPlot.Axis = { ...axis, size: 42, space: 28, incrs: WHOLE_STEPS, values: (_, at) => at.map(brief) };
  const fromZero = (least = 2): uPlot.Scale => ({ range: (_, __, max) => [0, Math.max(max, least) * 1.12] });
  const steps = lines.find(({ kind }) => kind === 'steps');
  return {
    height: HEIGHT,
    ms: 1,
    padding: [8, steps ? 0 : 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => point(cursor.idx ?? undefined)] },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - SHORTEST_SPAN), max] },
      y: fromZero(),
      steps: fromZero(steps?.most),
    },
    axes: [
      { ...axis, size: 26, space: 84, values: (_, at) => at.map(clockTime) },
      { ...amounts, grid: { stroke: borderTopColor, width: 1 } },
      {
        ...amounts,
        show: steps !== undefined,
        size: 34,
        scale: 'steps',
        side: 1,
        stroke: steps ? colours[lines.indexOf(steps)]! : color,
      },
    ],
    series: [{}, ...lines.map(({ kind }, index) => seriesOf(kind, colours[index]!))],
  };
}

function seriesOf(kind: Line['kind'], stroke: string): uPlot.Series {
  const line = { stroke, points: { show: false } };
  if (kind === 'threshold') return { ...line, width: 1, dash: [4, 4].map((length) => length * devicePixelRatio) };
  if (kind === 'steps') return { ...line, width: 1.5, scale: 'steps', paths: uPlot.paths.stepped!({ align: 1 }) };
  return { ...line, width: 2, fill: stroke.replace(')', ', 0.12)') };
}
