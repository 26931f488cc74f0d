import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Finished } from './programs.ts';

/** Does the work in an empty folder, and throws if its output is wrong. */
export type Contender = (folder: string) => Promise<Finished>;

export interface Contest {
  title: string;
  /** How many rows or messages each run handles. */
  count: number;
  rounds: number;
  /** Speeds are given as a ratio to the first. */
  contenders: Record<string, Contender>;
}

/** Runs the contenders in turn, round after round, so that a noisy moment hits them alike. */
export async function compete(base: string, { title, count, rounds, contenders }: Contest): Promise<void> {
  console.log(`\n${title}${rounds > 1 ? ` (median of ${rounds})` : ''}`);
  const runs = new Map(Object.keys(contenders).map((name) => [name, [] as Finished[]]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, contender] of Object.entries(contenders)) {
      const folder = join(base, 'run');
      mkdirSync(folder);
      // Otherwise a contender's first sync would also wait for what was written or deleted before it.
      execFileSync('sync');
      runs.get(name)!.push(await contender(folder));
      rmSync(folder, { recursive: true });
    }
  }
  let baseline: number | undefined;
  for (const [name, finished] of runs) {
    const times = finished.map(({ seconds }) => seconds);
    const seconds = median(times);
    const peak = Math.max(...finished.map(({ megabytes }) => megabytes ?? 0));
    baseline ??= seconds;
    const cells = [
      `${seconds.toFixed(2)} s`.padStart(8),
      rounds > 1 ? `(${Math.min(...times).toFixed(2)} to ${Math.max(...times).toFixed(2)})` : '',
      `${Math.round(count / seconds).toLocaleString('en')}/s`.padStart(12),
      runs.size > 1 ? `${(baseline / seconds).toFixed(2)}x`.padStart(7) : '',
      peak > 0 ? `peak ${Math.round(peak)} MB` : '',
    ];
    console.log(`  ${name.padEnd(24)}${cells.join('  ')}`.trimEnd());
  }
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
