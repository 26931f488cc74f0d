import { readFileSync, statSync } from 'node:fs';
import Database from 'better-sqlite3';

/** Each measure's heading, and how far its median may rise besides a tenth: less than that is noise. */
const MEASURES = {
  rss: ['RSS MB', 0],
  heap: ['heap MB', 0],
  handles: ['handles', 3],
  descriptors: ['fds', 3],
  storeUsed: ['store MB', 0.5],
  storeFiles: ['files MB', 0],
} as const;

type Measure = keyof typeof MEASURES;

export type Sample = Record<Measure | 'minute' | 'outstanding' | 'cpuSeconds', number>;

const measures = Object.keys(MEASURES) as Measure[];

export function takeSample(probeFile: string, store: string, progress: Pick<Sample, 'minute' | 'outstanding'>): Sample {
  // A SQLite file never shrinks, so after a backlog only the pages in use can show a leak.
  const db = new Database(store, { readonly: true });
  const used =
    'SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size';
  const storeUsed = db.prepare<[], number>(used).pluck().get()! / 1e6;
  db.close();
  const storeFiles = (statSync(store).size + statSync(`${store}-wal`).size) / 1e6;
  return { ...(JSON.parse(readFileSync(probeFile, 'utf8')) as Sample), ...progress, storeUsed, storeFiles };
}

const line = (cells: string[]): string => cells.map((cell) => cell.padStart(12)).join('');

export const HEADING = line(['minute', 'outstanding', 'CPU s', ...measures.map((measure) => MEASURES[measure][0])]);

export function describeSample(sample: Sample): string {
  const figures = [sample.minute, sample.outstanding, sample.cpuSeconds, ...measures.map((name) => sample[name])];
  return line(figures.map((figure) => figure.toLocaleString('en', { maximumFractionDigits: 1 })));
}

/** Compares the first third of the steady samples with the last. Returns the measures that grew. */
export function judge(all: Sample[], steady: Sample[]): string[] {
  const third = Math.floor(steady.length / 3);
  const grown: string[] = [];
  console.log(line(['', 'peak', 'first third', 'last third']));
  for (const measure of measures) {
    const [heading, noise] = MEASURES[measure];
    const median = (samples: Sample[]): number =>
      samples.map((sample) => sample[measure]).toSorted((a, b) => a - b)[samples.length >> 1]!;
    const [early, late] = [median(steady.slice(0, third)), median(steady.slice(-third))];
    const peak = Math.max(...all.map((sample) => sample[measure]));
    const grows = late > early * 1.1 + noise;
    console.log(line([heading, ...[peak, early, late].map((figure) => figure.toFixed(1)), grows ? 'GROWS' : 'flat']));
    if (grows) grown.push(heading);
  }
  return grown;
}
