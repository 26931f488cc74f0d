import { redact } from '../core/secrets.ts';

export interface Definition {
  /** In full, with the prefix. */
  name: string;
  type: 'counter' | 'gauge' | 'histogram';
  help: string;
  labels: readonly string[];
  /** A histogram's upper bounds, in rising order. */
  buckets?: readonly number[];
  /** How many series it may have. All further ones share one, whose labels are `other`. */
  maxSeries: number;
  /** Whether that goes for each value of the first label by itself, which is then never replaced. */
  isPerFirstLabel?: boolean;
}

export interface Series {
  labels: readonly string[];
  /** In a histogram, the sum. */
  value: number;
  /** How many observations fell into each bucket, and last how many above them all. */
  counts: number[];
}

export const OTHER = 'other';

const LONGEST_LABEL = 120;

/** One metric with all its series. It is plain numbers, so that nothing is loaded until somebody asks for them. */
export class Family {
  readonly definition: Definition;
  /** By the labels as they are shown. */
  readonly #series = new Map<string, Series>();
  /** By the labels as they were given. */
  readonly #admitted = new Map<string, Series>();
  readonly #sizes = new Map<string, number>();

  constructor(definition: Definition) {
    this.definition = definition;
  }

  get series(): Series[] {
    return [...this.#series.values()];
  }

  add(labels: readonly string[], amount: number): void {
    this.#seriesOf(labels).value += amount;
  }

  set(labels: readonly string[], value: number): void {
    this.#seriesOf(labels).value = value;
  }

  raise(labels: readonly string[], value: number): void {
    const series = this.#seriesOf(labels);
    series.value = Math.max(series.value, value);
  }

  observe(labels: readonly string[], value: number): void {
    const series = this.#seriesOf(labels);
    const bucket = this.definition.buckets!.findIndex((bound) => value <= bound);
    series.value += value;
    series.counts[bucket < 0 ? series.counts.length - 1 : bucket]!++;
  }

  /** Takes in what another thread has gathered. */
  merge({ labels, value, counts }: Series): void {
    const series = this.#seriesOf(labels);
    series.value = this.definition.type === 'gauge' ? value : series.value + value;
    for (const [index, count] of counts.entries()) series.counts[index]! += count;
  }

  clear(): void {
    for (const map of [this.#series, this.#admitted, this.#sizes]) map.clear();
  }

  #seriesOf(labels: readonly string[]): Series {
    const key = labels.join('\0');
    const known = this.#admitted.get(key);
    if (known) return known;
    const { maxSeries, isPerFirstLabel } = this.definition;
    const group = isPerFirstLabel ? labels[0]! : '';
    const size = this.#sizes.get(group) ?? 0;
    if (size >= maxSeries)
      return this.#shownAs(labels.map((label, at) => (isPerFirstLabel && at === 0 ? label : OTHER)));
    const series = this.#shownAs(labels.map((label) => redact(label).slice(0, LONGEST_LABEL).toWellFormed()));
    this.#sizes.set(group, size + 1);
    this.#admitted.set(key, series);
    return series;
  }

  #shownAs(labels: readonly string[]): Series {
    const key = JSON.stringify(labels);
    let series = this.#series.get(key);
    if (series) return series;
    const { buckets } = this.definition;
    this.#series.set(key, (series = { labels, value: 0, counts: buckets ? [...buckets.map(() => 0), 0] : [] }));
    return series;
  }
}
