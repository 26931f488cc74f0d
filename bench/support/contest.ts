import { ok } from 'node:assert';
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
  targets?: Target[];
}

/** A contender should have at least this many times the speed of a peer. */
export type Target = [contender: string, times: number, peer: string];

/**
 * Runs the contenders in turn, round after round, so that a noisy moment hits them alike. `BENCH_ONLY` is a pattern for
 * the names of those to run, `BENCH_CASE` one for the titles of contests, and `BENCH_ROUNDS` replaces the number of rounds.
 */
export async function compete(base: string, contest: Contest): Promise<void> {
  const { title, count, targets = [] } = contest;
  if (!isChosenCase(title)) return;
  const rounds = Number(process.env.BENCH_ROUNDS || contest.rounds);
  ok(Number.isInteger(rounds) && rounds > 0, 'BENCH_ROUNDS must be a whole number above 0');
  const contenders = Object.entries(contest.contenders).filter(([name]) => isChosen(name));
  console.log(`\n${title}${rounds > 1 ? ` (median of ${rounds})` : ''}`);
  if (contenders.length === 0)
    console.log(`  BENCH_ONLY matches none of ${Object.keys(contest.contenders).join('; ')}`);
  const runs = new Map(contenders.map(([name]) => [name, [] as Finished[]]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, contender] of contenders) {
      const folder = join(base, 'run');
      mkdirSync(folder);
      // Otherwise a contender's first sync would also wait for what was written or deleted before it.
      execFileSync('sync');
      runs.get(name)!.push(await contender(folder));
      rmSync(folder, { recursive: true });
    }
  }
  printRuns(runs, count);
  printTargets(runs, targets);
}

export function isChosen(name: string): boolean {
  return new RegExp(process.env.BENCH_ONLY ?? '', 'i').test(name);
}

export function isChosenCase(title: string): boolean {
  return new RegExp(process.env.BENCH_CASE ?? '', 'i').test(title);
}

function printRuns(runs: Map<string, Finished[]>, count: number): void {
  let baseline: number | undefined;
  for (const [name, finished] of runs) {
    const times = finished.map(({ seconds }) => seconds);
    const seconds = medianSeconds(finished);
    const peak = Math.max(...finished.map(({ megabytes }) => megabytes));
    baseline ??= seconds;
    const cells = [
      `${seconds.toFixed(2)} s`.padStart(8),
      times.length > 1 ? `(${Math.min(...times).toFixed(2)} to ${Math.max(...times).toFixed(2)})` : '',
      `${Math.round(count / seconds).toLocaleString('en')}/s`.padStart(12),
      runs.size > 1 ? `${(baseline / seconds).toFixed(2)}x`.padStart(7) : '',
      `peak ${Math.round(peak)} MB`,
      ...(middle(finished).note ? [middle(finished).note] : []),
    ];
    console.log(`  ${name.padEnd(32)}${cells.join('  ')}`);
  }
}

function printTargets(runs: Map<string, Finished[]>, targets: Target[]): void {
  for (const [contender, times, peer] of targets) {
    const [ours, theirs] = [runs.get(contender), runs.get(peer)];
    if (!ours || !theirs) continue;
    const ratio = medianSeconds(theirs) / medianSeconds(ours);
    console.log(`  ${contender}: ${ratio.toFixed(2)}x ${peer} (target ${times}x${ratio < times ? ', missed' : ''})`);
  }
}

function middle(finished: Finished[]): Finished {
  return finished.toSorted((a, b) => a.seconds - b.seconds)[finished.length >> 1]!;
}

function medianSeconds(finished: Finished[]): number {
  const sorted = finished.map(({ seconds }) => seconds).toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
